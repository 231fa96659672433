package alertstest

import (
	"crypto/tls"
	"net"
	"net/textproto"
	"strings"
	"testing"
)

// StartSMTPServer starts a mail server, and returns a channel with the client's input in each session.
// It rejects the mailbox "unknown", a third recipient in one session, and a message that contains "spam".
// With tlsConfig it offers STARTTLS or, with implicitTLS, starts with TLS.
func StartSMTPServer(tb testing.TB, tlsConfig *tls.Config, implicitTLS bool) (address string, transcripts <-chan string) {
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = listener.Close() })
	output := make(chan string, 16)
	go func() {
		defer close(output)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if implicitTLS {
				output <- serveSMTPSession(tls.Server(conn, tlsConfig), nil)
			} else {
				output <- serveSMTPSession(conn, tlsConfig)
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String(), output
}

// serveSMTPSession returns the client's input. It ignores write errors, because the next read then fails.
func serveSMTPSession(conn net.Conn, startTLSConfig *tls.Config) string {
	var transcript strings.Builder
	textConn := textproto.NewConn(conn)
	writeResponse := func(response string) { _ = textConn.PrintfLine("%s", response) }
	writeResponse("220 ready")
	for {
		line, err := textConn.ReadLine()
		if err != nil {
			return transcript.String()
		}
		transcript.WriteString(line + "\n")
		command, _, _ := strings.Cut(line, " ")
		switch {
		case command == "EHLO" && startTLSConfig != nil:
			writeResponse("250-mail\r\n250 STARTTLS")
		case command == "EHLO":
			writeResponse("250-mail\r\n250 AUTH PLAIN")
		case command == "STARTTLS":
			writeResponse("220 ready to start TLS")
			textConn = textproto.NewConn(tls.Server(conn, startTLSConfig))
			startTLSConfig = nil
		case command == "AUTH":
			writeResponse("235 authenticated")
		case command == "RCPT" && strings.Contains(line, "<unknown@"):
			writeResponse("550 no such mailbox")
		case command == "RCPT" && strings.Count(transcript.String(), "RCPT TO") > 2:
			writeResponse("452 too many recipients")
		case command == "DATA":
			writeResponse("354 start mail input")
			data, _ := textConn.ReadDotBytes()
			transcript.Write(data)
			if strings.Contains(string(data), "spam") {
				writeResponse("554 content rejected")
			} else {
				writeResponse("250 queued")
			}
		case command == "QUIT":
			writeResponse("221 closing")
		default:
			writeResponse("250 ok")
		}
	}
}
