package receivers

import "github.com/damper-ctl/damper/pkg/alerts/model"

// maxLinkBytes limits a link in a chat message. A longer URL is not linked, because a truncated one would be broken.
const maxLinkBytes = 2000

func formatChatTitle(event model.Event) string {
	return selectStatusEmoji(event) + " " + event.FormatTitle()
}

func selectStatusEmoji(event model.Event) string {
	switch {
	case !event.IsProblem():
		return "🟢"
	case event.Severity() == model.SeverityCritical || event.Severity() == model.SeverityError:
		return "🔴"
	}
	return "🟠"
}
