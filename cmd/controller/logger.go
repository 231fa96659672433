package main

import (
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

type logLevelFlag struct{ zapcore.Level }

func (*logLevelFlag) Type() string { return "LEVEL" }

// logger creates the logger on first use, after --log-level has been parsed.
func (a *app) logger() *zap.Logger {
	if a.cachedLogger == nil {
		a.cachedLogger = zap.New(zapcore.NewCore(newLogEncoder(), zapcore.Lock(os.Stderr), a.logLevel.Level))
	}
	return a.cachedLogger
}

// newLogEncoder returns a console encoder if stderr is a terminal, and otherwise a JSON encoder.
func newLogEncoder() zapcore.Encoder {
	config := zap.NewProductionEncoderConfig()
	config.EncodeDuration = zapcore.StringDurationEncoder
	if !isTerminal(os.Stderr) {
		config.EncodeTime = zapcore.ISO8601TimeEncoder
		return zapcore.NewJSONEncoder(config)
	}
	config.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly)
	config.ConsoleSeparator = "  "
	if supportsColor(os.Stderr) {
		config.EncodeLevel = zapcore.LowercaseColorLevelEncoder
	}
	return zapcore.NewConsoleEncoder(config)
}

// newEnvironmentLogger distinguishes the log entries of one of several environments.
func newEnvironmentLogger(log *zap.Logger, name string) *zap.Logger {
	return log.With(zap.String("environment", name))
}
