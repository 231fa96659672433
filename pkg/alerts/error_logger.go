package alerts

import "go.uber.org/zap"

// errorLogger logs a repeated error once, and then logs the recovery.
type errorLogger struct {
	log             *zap.Logger
	failureMessage  string
	recoveryMessage string
	lastError       string
}

func (l *errorLogger) logResult(err error) {
	switch {
	case err != nil && err.Error() != l.lastError:
		l.lastError = err.Error()
		l.log.Error(l.failureMessage, zap.Error(err))
	case err == nil && l.lastError != "":
		l.lastError = ""
		l.log.Info(l.recoveryMessage)
	}
}
