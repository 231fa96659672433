package supervisor

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The fault codes of supervisord that this package handles.
const (
	faultShuttingDown   = 6
	faultBadName        = 10
	faultAlreadyStarted = 60
	faultNotRunning     = 70
	faultAlreadyAdded   = 90
	faultStillRunning   = 91
)

type rpcFault struct {
	code    int
	message string
}

func (f rpcFault) Error() string { return "supervisord returned a fault: " + redactMessage(f.message) }

// ignoreFaults returns nil if err is an rpcFault with one of codes, and otherwise err.
func ignoreFaults(err error, codes ...int) error {
	if fault, ok := errors.AsType[rpcFault](err); ok && slices.Contains(codes, fault.code) {
		return nil
	}
	return err
}

// rpcValue is the subset of an XML-RPC value that supervisord's responses use.
type rpcValue struct {
	String  string     `xml:"string"`
	Int     int        `xml:"int"`
	Items   []rpcValue `xml:"array>data>value"`
	Members []struct {
		Name  string   `xml:"name"`
		Value rpcValue `xml:"value"`
	} `xml:"struct>member"`
}

func (v rpcValue) getMember(name string) rpcValue {
	for _, member := range v.Members {
		if member.Name == name {
			return member.Value
		}
	}
	return rpcValue{}
}

// formatNameParam returns program as an XML-RPC parameter. An encoded name needs no XML escaping.
func formatNameParam(program string) string {
	return "<param><value><string>" + encodeName(program) + "</string></value></param>"
}

const noWaitParam = "<param><value><boolean>0</boolean></value></param>"

func (c *Client) callMethod(ctx context.Context, method, params string) (rpcValue, error) {
	if c.config.ReadOnly && !strings.HasPrefix(method, "get") {
		return rpcValue{}, ErrReadOnly
	}
	body := "<methodCall><methodName>supervisor." + method + "</methodName><params>" + params + "</params></methodCall>"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://supervisord/RPC2", strings.NewReader(body))
	if err != nil {
		return rpcValue{}, err
	}
	request.Header.Set("Content-Type", "text/xml")
	response, err := c.httpClient.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return rpcValue{}, urlErr.Err // omit the URL, which is a placeholder
	}
	defer response.Body.Close()
	var methodResponse struct {
		XMLName xml.Name  `xml:"methodResponse"`
		Result  rpcValue  `xml:"params>param>value"`
		Fault   *rpcValue `xml:"fault>value"`
	}
	if err := xml.NewDecoder(response.Body).Decode(&methodResponse); err != nil {
		return rpcValue{}, fmt.Errorf("decode the response to supervisor.%s (HTTP %s): %w", method, response.Status, err)
	}
	if methodResponse.Fault == nil {
		return methodResponse.Result, nil
	}
	fault := rpcFault{code: methodResponse.Fault.getMember("faultCode").Int, message: methodResponse.Fault.getMember("faultString").String}
	if fault.code == faultShuttingDown {
		return rpcValue{}, ErrNotRunning
	}
	return rpcValue{}, fault
}
