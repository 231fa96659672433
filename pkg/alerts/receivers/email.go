package receivers

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"

	"github.com/wneessen/go-mail"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
)

const (
	maxSubjectBytes = 250

	minPermanentReplyCode = 500
	// tooManyRecipientsReplyCode also reports a lack of storage. Only the enhanced status code distinguishes that
	// from a recipient limit.
	tooManyRecipientsReplyCode  = 452
	tooManyRecipientsStatusCode = "4.5.3"
)

func sendEmail(ctx context.Context, receiver *desired.Receiver, event model.Event) error {
	server := parseURL(receiver.SMTP, "")
	err := sendToAllRecipients(ctx, receiver, server, event)
	if (isRecipientRejected(err) || exceedsRecipientLimit(err)) && len(receiver.Email) > 1 {
		err = sendToEachRecipient(ctx, receiver, server, event)
	}
	_, isRejection := errors.AsType[RejectionError](err)
	if err == nil || isRejection {
		return err
	}
	if isMessageRejected(err) {
		return RejectionError{message: "SMTP server rejected the message: " + redactError(receiver, server, err).Error(), IsPermanent: true}
	}
	return redactError(receiver, server, cmp.Or(ctx.Err(), err))
}

// isRecipientRejected reports whether the server permanently rejected a RCPT TO command.
func isRecipientRejected(err error) bool {
	sendErr, ok := errors.AsType[*mail.SendError](err)
	return ok && sendErr.Reason == mail.ErrSMTPRcptTo && sendErr.ErrorCode() >= minPermanentReplyCode
}

// exceedsRecipientLimit reports whether the server accepts fewer recipients in one transaction (RFC 5321, 4.5.3.1.10).
func exceedsRecipientLimit(err error) bool {
	sendErr, ok := errors.AsType[*mail.SendError](err)
	return ok && sendErr.Reason == mail.ErrSMTPRcptTo && sendErr.ErrorCode() == tooManyRecipientsReplyCode &&
		cmp.Or(sendErr.EnhancedStatusCode(), tooManyRecipientsStatusCode) == tooManyRecipientsStatusCode
}

// isMessageRejected reports whether the server permanently rejected the content, which must not be sent again (RFC 5321, 4.2.5).
func isMessageRejected(err error) bool {
	sendErr, ok := errors.AsType[*mail.SendError](err)
	return ok && sendErr.Reason == mail.ErrSMTPDataClose && sendErr.ErrorCode() >= minPermanentReplyCode
}

// sendToEachRecipient uses one SMTP session for each recipient, because go-mail aborts the message if any
// recipient is rejected.
func sendToEachRecipient(ctx context.Context, receiver *desired.Receiver, server *url.URL, event model.Event) error {
	var rejections []error
	for i := range receiver.Email {
		singleRecipient := *receiver
		singleRecipient.Email = receiver.Email[i : i+1]
		if err := sendToAllRecipients(ctx, &singleRecipient, server, event); isRecipientRejected(err) {
			rejections = append(rejections, err)
		} else if err != nil {
			return err
		}
	}
	switch len(rejections) {
	case 0:
		return nil
	case len(receiver.Email):
		return rejections[0]
	}
	return RejectionError{
		message:     "SMTP server rejected some of the `email` addresses: " + redactError(receiver, server, rejections[0]).Error(),
		IsPermanent: true,
	}
}

func sendToAllRecipients(ctx context.Context, receiver *desired.Receiver, server *url.URL, event model.Event) error {
	message, err := buildEmail(receiver, event)
	if err != nil {
		return err
	}
	if err := submitEmail(ctx, receiver, server, message); err != nil && !message.IsDelivered() {
		return err
	}
	return nil
}

func buildEmail(receiver *desired.Receiver, event model.Event) (*mail.Msg, error) {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	err := message.From(string(receiver.From))
	for _, recipient := range receiver.Email {
		err = cmp.Or(err, message.AddTo(string(recipient)))
	}
	message.Subject(model.TruncateText(event.FormatTitle(), maxSubjectBytes))
	// Mail clients deduplicate by Message-ID, and thread an alert with its resolution by References.
	message.SetMessageIDWithValue(event.ID + "." + model.HashStrings(receiver.Name) + "@damper")
	message.SetGenHeader(mail.HeaderReferences, "<"+event.Key+"@damper>")
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, event.FormatTitle()+"\n\n"+event.FormatBody()+"\n"+event.URL+"\n")
	return message, err
}

func submitEmail(ctx context.Context, receiver *desired.Receiver, server *url.URL, message *mail.Msg) error {
	dial := new(net.Dialer).DialContext
	tlsPolicy := mail.TLSMandatory
	defaultPort := "587"
	switch server.Scheme {
	case "smtps":
		dial = new(tls.Dialer).DialContext
		tlsPolicy = mail.TLSOpportunistic // makes go-mail detect that the connection is already encrypted
		defaultPort = "465"
	case "smtp+plain":
		tlsPolicy = mail.NoTLS
		defaultPort = "25"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), defaultPort)))
	if err != nil {
		return err
	}
	// go-mail leaks the connection when a session fails, and checks ctx only while it dials.
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	options := []mail.Option{
		mail.WithTimeout(sendTimeout),
		mail.WithTLSPolicy(tlsPolicy),
		mail.WithDialContextFunc(func(context.Context, string, string) (net.Conn, error) { return conn, nil }),
	}
	if username := cmp.Or(receiver.Username.Reveal(), server.User.Username()); username != "" {
		urlPassword, _ := server.User.Password()
		password := cmp.Or(receiver.Password.Reveal(), urlPassword)
		options = append(options, mail.WithSMTPAuth(mail.SMTPAuthAutoDiscover), mail.WithUsername(username), mail.WithPassword(password))
	}
	client, err := mail.NewClient(server.Hostname(), options...)
	if err != nil {
		return err
	}
	return client.DialAndSendWithContext(ctx, message)
}
