package dags

import (
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
)

func TestCatchUpWarningCountsDueRuns(t *testing.T) {
	now := time.Date(2025, time.March, 31, 0, 30, 0, 0, time.UTC)
	march := time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)
	for timetable, expected := range map[airflow.Timetable]string{
		{Schedule: "0 * * * *", NextRun: march}:                    "about 721 catch-up runs, due since 2025-03-01 00:00 UTC",
		{Schedule: "@daily", NextRun: march}:                       "about 31 ",
		{Schedule: "@quarterly", NextRun: march.AddDate(-1, 1, 0)}: "about 4 ",
		{Interval: 10 * 24 * time.Hour, NextRun: march}:            "about 4 ",
		{Schedule: "* * * * *", NextRun: march}:                    "10000 or more",
		{Schedule: "AfterWorkday", NextRun: march}:                 "all the catch-up runs",
		{Schedule: "@monthly", NextRun: march}:                     "",
		{Schedule: "@once", NextRun: march}:                        "",
		{Schedule: "@daily", NextRun: now.Add(time.Hour)}:          "",
		{Schedule: "Asset"}:                                        "",
	} {
		if actual := strings.Join(formatCatchUpWarnings(timetable, now), ""); !strings.Contains(actual, expected) || expected == "" && actual != "" {
			t.Errorf("%+v: actual %q, expected %q", timetable, actual, expected)
		}
	}
}
