package reconcile

// The team of an object is metadata, like its description. It is not part of Declaration.Spec,
// so that a new team never causes a kept value to be overwritten.

const teamField = "team"

func (d *Declaration) computeTeamFingerprint() string {
	if d.Team == nil {
		return ""
	}
	return computeDigest(6, teamField, *d.Team)
}

func (o *ObjectState) hasOtherTeam() bool { return o.Desired.Team != nil && *o.Desired.Team != o.Team }

// isTeamEdited reports whether the declared team is not the last applied one.
func (c *comparison) isTeamEdited() bool {
	return c.object.Marker != nil && c.object.Marker.TeamFingerprint != c.newMarker.TeamFingerprint
}

// keepsOtherTeam reports whether `drift: keep` leaves a team that differs from the declared one.
func (c *comparison) keepsOtherTeam() bool {
	isFirstTeam := (c.object.Marker == nil || c.object.markerErased) && c.object.Team == ""
	return c.object.hasOtherTeam() && !c.isTeamEdited() && !isFirstTeam
}

// selectTeam returns the team to write, or nil to leave the live one.
func (c *candidate) selectTeam() *string {
	if !c.object.hasOtherTeam() || c.keepsLiveState && c.comparison.keepsOtherTeam() {
		return nil
	}
	return c.object.Desired.Team
}

// listTeamDiffs returns the diff of the team, if it differs.
func (o *ObjectState) listTeamDiffs() []FieldDiff {
	if !o.hasOtherTeam() {
		return nil
	}
	diff := FieldDiff{Field: teamField}
	if o.Team != "" {
		diff.Old = new(o.Team)
	}
	if *o.Desired.Team != "" {
		diff.New = o.Desired.Team
	}
	return []FieldDiff{diff}
}

// inheritTeam gives the object that a rename creates the team of source, unless it declares one.
func (c *candidate) inheritTeam(source *ObjectState) {
	if c.object.Desired.Team == nil && source.Team != "" {
		c.Team = &source.Team
	}
}
