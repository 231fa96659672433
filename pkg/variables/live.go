package variables

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflowkind"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
)

// setLiveValue describes the stored value for the data-loss guard and for `renamed_from`.
func setLiveValue(object *reconcile.ObjectState, live airflow.Variable, version airflow.Version) {
	document, err := parseLiveValue(live, version)
	object.CopyErr = err
	if errors.Is(err, errValueHidden) {
		return
	}
	object.LiveValue = []secret.Text{document.CanonicalValue()}
	if appliedMarker := object.Marker; appliedMarker != nil && !document.Text.IsSecret() {
		// A format 1 marker covers the text as declared: compact JSON for a list or a map, or else the stored text.
		object.LiveIsLastApplied = appliedMarker.MatchesSpec(object.LiveValue, nil) || appliedMarker.MatchesSpec([]secret.Text{live.Value}, nil) ||
			document.IsStructured() && appliedMarker.MatchesSpec([]secret.Text{document.Tree.JSON()}, nil)
	}
}

var (
	errValueHidden      = errors.New("the API does not return it, or masks part of it")
	errValueReformatted = errors.New("the API re-serialises it as a number, so its stored digits are unknown")
)

// parseLiveValue returns an error if writing the returned text to another variable could store a different value.
func parseLiveValue(live airflow.Variable, version airflow.Version) (desired.Document, error) {
	document := desired.NewDocument(live.Value)
	switch {
	case live.Unreadable, !version.ReturnsVariablesVerbatim() && strings.Contains(live.Value.Reveal(), airflow.Mask):
		return document, errValueHidden
	case !version.ReturnsVariablesVerbatim() && airflowkind.IsPythonFloat(live.Value.Reveal()):
		return document, errValueReformatted
	}
	return document, nil
}

// readValueToCopy reads the source of a rename again, so that the copy includes a write made since the plan.
func (h *Handler) readValueToCopy(ctx context.Context, key string) (secret.Text, error) {
	version, err := h.client.GetVersion(ctx)
	if err != nil {
		return secret.Text{}, err
	}
	source, err := h.client.GetVariable(ctx, key)
	if err != nil {
		return secret.Text{}, err
	}
	if _, err := parseLiveValue(source, version); err != nil {
		return secret.Text{}, fmt.Errorf("copy the value of variable %q: %w", key, err)
	}
	// The value is of unknown provenance, so it is sent in a request that the audit log can mask.
	return source.Value.AsSecret(), nil
}
