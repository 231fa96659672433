package airflowtest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
)

// serveImportErrors lists no error. A [DAGProcessor] adds its import errors to the response.
func (s *Server) serveImportErrors() response {
	return newJSONResponse(http.StatusOK, jsonObject{"import_errors": []jsonObject{}, "total_entries": 0})
}

// DAGProcessor stores the results of parsing DAG files. It is safe for concurrent use.
type DAGProcessor struct {
	server *Server

	mu                 sync.Mutex
	fieldsByDAG        map[string]jsonObject
	errorsByFile       map[string]jsonObject
	lastErrorID        int
	importErrorsDenied bool
}

// StartDAGProcessor replaces the interceptor with one that adds the processor's results to the responses.
func (s *Server) StartDAGProcessor() *DAGProcessor {
	processor := &DAGProcessor{server: s, fieldsByDAG: map[string]jsonObject{}, errorsByFile: map[string]jsonObject{}}
	s.Intercept(processor.intercept)
	return processor
}

// LoadDAG records that fileName defines a DAG. A new DAG is paused.
func (p *DAGProcessor) LoadDAG(fileName, id, description string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	dag, exists := p.server.DAG(id)
	if !exists {
		dag = DAG{ID: id, Paused: true}
	}
	dag.Stale = false
	p.server.SetDAGs(dag)
	p.fieldsByDAG[id] = jsonObject{"fileloc": "/dags/" + fileName, "description": description, "has_import_errors": false, "file_token": fileName}
	delete(p.errorsByFile, fileName)
}

// FailImport records an import error of fileName. Airflow 3 also makes the file's DAGs stale.
func (p *DAGProcessor) FailImport(fileName, traceback string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.errorsByFile[fileName] == nil {
		p.lastErrorID++
		p.errorsByFile[fileName] = jsonObject{"import_error_id": p.lastErrorID, "filename": p.server.selectByVersion("/dags/", "") + fileName}
	}
	p.errorsByFile[fileName]["stack_trace"] = traceback
	for id, fields := range p.fieldsByDAG {
		if fields["fileloc"] == "/dags/"+fileName {
			fields["has_import_errors"] = true
			dag, _ := p.server.DAG(id)
			dag.Stale = p.server.selectByVersion(false, true)
			p.server.SetDAGs(dag)
		}
	}
}

// DenyImportErrors makes /importErrors respond with status 403.
func (p *DAGProcessor) DenyImportErrors() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.importErrorsDenied = true
}

func (p *DAGProcessor) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	collection := path.Base(r.URL.Path)
	if collection != "dags" && collection != "importErrors" {
		next.ServeHTTP(w, r)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	recorder := httptest.NewRecorder()
	next.ServeHTTP(recorder, r)
	var page struct {
		DAGs       []jsonObject `json:"dags"`
		TotalCount int          `json:"total_entries"`
	}
	switch {
	case recorder.Code != http.StatusOK || json.Unmarshal(recorder.Body.Bytes(), &page) != nil:
		response{status: recorder.Code, contentType: recorder.Header().Get("Content-Type"), body: recorder.Body.Bytes()}.write(w)
	case collection == "dags":
		for _, row := range page.DAGs {
			id, _ := row["dag_id"].(string)
			maps.Copy(row, p.fieldsByDAG[id])
		}
		newJSONResponse(http.StatusOK, jsonObject{"dags": page.DAGs, "total_entries": page.TotalCount}).write(w)
	case p.importErrorsDenied:
		p.server.newErrorResponse(http.StatusForbidden, "Forbidden").write(w)
	default:
		rows := slices.AppendSeq([]jsonObject{}, maps.Values(p.errorsByFile))
		newJSONResponse(http.StatusOK, jsonObject{"import_errors": rows, "total_entries": len(rows)}).write(w)
	}
}
