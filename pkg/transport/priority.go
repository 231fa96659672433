package transport

import "context"

type backgroundKey struct{}

// WithBackgroundPriority returns a context whose requests yield to all others that use the same Stack.
func WithBackgroundPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, backgroundKey{}, true)
}

// HasBackgroundPriority reports whether ctx descends from a result of WithBackgroundPriority.
func HasBackgroundPriority(ctx context.Context) bool { return ctx.Value(backgroundKey{}) != nil }

type unqueuedKey struct{}

// WithoutQueue returns a context whose requests are exempt from the concurrency limit, and delay no other request.
func WithoutQueue(ctx context.Context) context.Context {
	return context.WithValue(ctx, unqueuedKey{}, true)
}

func isUnqueued(ctx context.Context) bool { return ctx.Value(unqueuedKey{}) != nil }
