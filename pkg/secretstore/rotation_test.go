package secretstore

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
)

// The service restarts WaitForRotation after each commit, also if no loaded file has changed.
func TestRestartsDoNotPostponeThePoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const interval = time.Minute
		session := NewRegistry(Options{Getenv: func(string) string { return "" }}).OpenSession(t.Context(), "")
		content := `{"password": "first"}`
		_, err := session.readOnce(location{isFile: true}, func(*Session) (secret.Document, error) { return secret.NewDocument([]byte(content)), nil })
		if err != nil {
			t.Fatal(err)
		}
		content = `{"password": "rotated"}`
		rotatedAt := time.Now()
		for isRotated := false; !isRotated; {
			ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
			isRotated = session.WaitForRotation(ctx, interval, func(err error) { t.Error(err) })
			cancel()
			if elapsed := time.Since(rotatedAt); elapsed > interval {
				t.Fatalf("the rotation was not detected within %s, expected at most %s", elapsed, interval)
			}
		}
	})
}
