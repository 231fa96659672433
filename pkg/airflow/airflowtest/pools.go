package airflowtest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// Pool is a stored pool.
type Pool struct {
	Name            string `json:"name"`
	Slots           int    `json:"slots"`
	Description     string `json:"description"`
	IncludeDeferred bool   `json:"include_deferred"`
	Team            string `json:"team_name,omitempty"`

	// Slot counts by task state.
	Running, Queued, Scheduled, Deferred int `json:"-"`
}

func (p Pool) key() string { return p.Name }

// SetPools stores pools.
func (s *Server) SetPools(pools ...Pool) {
	defer s.lock()()
	s.pools.put(pools...)
}

// Pool returns a stored pool.
func (s *Server) Pool(name string) (Pool, bool) {
	defer s.lock()()
	return s.pools.get(name)
}

// Pools returns the stored pools, oldest first.
func (s *Server) Pools() []Pool {
	defer s.lock()()
	return s.pools.listRows()
}

// RemovePools removes stored pools.
func (s *Server) RemovePools(names ...string) {
	defer s.lock()()
	s.pools.remove(names...)
}

func (s *Server) newPoolResource() resource[Pool] {
	// A release without support stores -1 slots, and then fails to serialise the infinite open_slots.
	failsToRender := func(p Pool) bool { return !s.Profile.RendersUnlimitedSlots && p.Slots == -1 }
	return resource[Pool]{
		server: s, table: &s.pools, typeName: "Pool", idField: "name", requiredFields: []string{"name", "slots"},
		collectionField: "pools", filters: s.selectByVersion("", "pool_name_pattern"), sortColumns: "name", render: s.renderPool, failsToRender: failsToRender,
		columns:        map[string]func(Pool) string{"name": Pool.key},
		respondWithRow: newRowResponder(s.renderPool, failsToRender),
		isAddressable:  func(name string) bool { return s.Major == 3 || !strings.Contains(name, "/") },
		validate:       s.validatePool,
	}
}

func (s *Server) renderPool(p Pool) jsonObject {
	occupiedSlots := p.Running + p.Queued
	if p.IncludeDeferred {
		occupiedSlots += p.Deferred
	}
	return s.addTeam(p.Team, jsonObject{
		"name": p.Name, "slots": p.Slots, "description": nullIfZero(p.Description), "include_deferred": p.IncludeDeferred,
		"running_slots": p.Running, "queued_slots": p.Queued, "scheduled_slots": p.Scheduled, "deferred_slots": p.Deferred,
		"occupied_slots": occupiedSlots, "open_slots": p.Slots - occupiedSlots,
	})
}

func (s *Server) validatePool(c apiCall, b jsonBody, mask []string) response {
	var slots int
	_ = json.Unmarshal(b["slots"], &slots) // slots is optional
	onlySlots := mask != nil && !slices.ContainsFunc(mask, func(f string) bool { return f != "slots" && f != "include_deferred" })
	isDefault := c.name == airflow.DefaultPool
	switch {
	case isDefault && c.Method == http.MethodDelete:
		return s.newErrorResponse(http.StatusBadRequest, "Default Pool can't be deleted")
	case c.Method == http.MethodDelete:
		return response{}
	case isDefault && !onlySlots && (s.Major == 3 || b["name"] == nil):
		return s.newErrorResponse(http.StatusBadRequest, "Only slots and included_deferred can be modified on Default Pool")
	case utf8.RuneCountInString(b.getString("name")) > 256:
		return s.newValidationError("name", "string_too_long", b["name"])
	case s.Profile.RendersUnlimitedSlots && slots < -1:
		return s.newValidationError("slots", "greater_than_equal", b["slots"])
	case s.Major == 3 && c.name != "" && mask == nil && b["include_deferred"] == nil,
		s.Profile.ValidatesWholePool && c.name != "" && !isDefault && (b["name"] == nil || b["slots"] == nil || b["include_deferred"] == nil):
		return s.newValidationError("include_deferred", "missing", marshal(b))
	}
	if b["include_deferred"] == nil && (s.Major == 2 || c.name == "") {
		b["include_deferred"] = marshal(false)
	}
	if s.Major == 3 && c.name == "" && b.isNull("description") {
		delete(b, "description") // a bulk update skips nulls
	}
	return response{}
}
