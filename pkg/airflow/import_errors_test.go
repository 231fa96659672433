package airflow_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/secret"
)

func TestImportErrorSummaryOmitsSourceCodeAndSecrets(t *testing.T) {
	importError := airflow.ImportError{Traceback: `Traceback (most recent call last):
  File "/dags/etl.py", line 3, in <module>
    connect("typed-into-source")
    ^^^^^^^
OperationalError: postgres://etl:Pw-1@db/x refused declared-value
HINT: check the server
`}
	message, lastLines := importError.Summarize([]secret.Text{secret.New("declared-value")})
	expectedMessage := "OperationalError: postgres://etl:" + secret.Redacted + "@db/x refused " + secret.Redacted
	expectedLines := "Traceback (most recent call last):\n  File \"/dags/etl.py\", line 3, in <module>\n" + expectedMessage + "\nHINT: check the server"
	if message != expectedMessage || strings.Join(lastLines, "\n") != expectedLines {
		t.Errorf("message = %q, lines = %q; expected %q", message, lastLines, expectedLines)
	}
}

func TestListImportErrorsReadsPagesOfErrorAndDAGPairs(t *testing.T) {
	server := airflowtest.New(t, 3)
	// The file of error 1 has 250 DAGs, and each later file has one DAG.
	const pairCount = 400
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/importErrors") {
			next.ServeHTTP(w, r)
			return
		}
		offset, _ := strconv.Atoi(r.URL.Query().Get("offset"))
		var rows []string
		for index := offset; index < min(offset+100, pairCount); index++ {
			if index == offset || index >= 250 {
				rows = append(rows, fmt.Sprintf(`{"import_error_id": %d}`, max(1, index-248)))
			}
		}
		fmt.Fprintf(w, `{"import_errors": [%s], "total_entries": %d}`, strings.Join(rows, ","), pairCount)
	})
	if importErrors, err := server.Client().ListImportErrors(t.Context()); err != nil || len(importErrors) != 151 {
		t.Errorf("error count = %d, %v; expected 151", len(importErrors), err)
	}
}
