package jobspec

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/params"
)

// PayloadParam is the parameter whose value is the payload of a dispatch.
const PayloadParam = "payload"

// RunJob is the job of one `damper run`. It contains the spec's secrets in plaintext.
type RunJob struct {
	Job *api.Job
	// DispatchMeta and DispatchPayload carry the values if Job is parameterized. Job is then the same for all values.
	DispatchMeta    map[string]string
	DispatchPayload []byte
}

// BuildRunJob returns the job to run with the parameter values.
//
// Only Nomad can evaluate HCL, so the positions of the values in the job are found by building the job
// again with a token in place of each value. Each value is then quoted for whatever reads its field.
func (s *Spec) BuildRunJob(ctx context.Context, parser Parser, namespace, id string, values map[string]string) (RunJob, error) {
	spec := s.withFixedUUIDs()
	builder := runJobBuilder{values: map[string]string{}, buildJob: func(values map[string]string) (*api.Job, error) {
		return spec.withParams(values).BuildJob(ctx, parser, namespace, id)
	}}
	for _, reference := range s.ListParamReferences() {
		builder.values[reference.Name] = "" // an optional meta key may have no value
	}
	maps.Copy(builder.values, values)
	job, err := builder.buildJob(builder.values)
	switch {
	case err != nil:
		return RunJob{}, s.annotateParamError(err, builder.values)
	case job.ParameterizedJob != nil:
		runJob, err := builder.buildDispatch(job, values)
		return runJob, s.Redact(err)
	case len(builder.values) > 0:
		err = builder.quoteValues(job)
	}
	return RunJob{Job: job}, s.Redact(err)
}

type runJobBuilder struct {
	values   map[string]string
	buildJob func(values map[string]string) (*api.Job, error)
}

// tokenJob has the strings of a job that was built with a unique token in place of some values.
type tokenJob struct {
	texts        jobStrings
	tokenPattern *regexp.Regexp // captures the parameter's name
	values       map[string]string
}

// buildTokenJob builds the job with a token for each parameter that shouldReplace selects.
func (b runJobBuilder) buildTokenJob(shouldReplace func(name string) bool) (tokenJob, error) {
	// The mixed case makes a token unrecognizable after upper() or lower().
	delimiter := "Param" + rand.Text()[:12]
	tokens := maps.Clone(b.values)
	for name := range b.values {
		if shouldReplace(name) {
			tokens[name] = delimiter + name + delimiter
		}
	}
	job, err := b.buildJob(tokens)
	if err != nil {
		return tokenJob{}, err
	}
	return tokenJob{texts: collectStrings(job), tokenPattern: regexp.MustCompile(delimiter + `(\w+?)` + delimiter), values: b.values}, nil
}

// splitText returns the segments of the string at path.
func (j tokenJob) splitText(path string) []params.Segment {
	return splitAtMatches(j.texts[path], j.tokenPattern, func(name string) params.Segment {
		return params.Segment{Text: j.values[name], Name: name, Variable: params.FormatVariableName(name)}
	})
}

// splitAtMatches divides text at the matches of pattern, for whose first group newSegment is called.
func splitAtMatches(text string, pattern *regexp.Regexp, newSegment func(group string) params.Segment) (segments []params.Segment) {
	offset := 0
	for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
		segments = append(segments, params.Segment{Text: text[offset:match[0]]}, newSegment(text[match[2]:match[3]]))
		offset = match[1]
	}
	return append(segments, params.Segment{Text: text[offset:]})
}

func selectEveryValue(string) bool { return true }

// acceptsToken reports whether the job builds with a token for the parameter name. It is true for a value that is not inert, which always needs one.
func (b runJobBuilder) acceptsToken(name string) bool {
	if !params.IsInert(b.values[name]) {
		return true
	}
	_, err := b.buildTokenJob(func(candidate string) bool { return candidate == name })
	return err == nil
}

// quoteValues quotes the values in job, which was built with them.
func (b runJobBuilder) quoteValues(job *api.Job) error {
	// A token is invalid where the job needs a number or a duration. Such a value is inert, so the later builds have none for it.
	fullTokenJob, err := b.buildTokenJob(selectEveryValue)
	if err != nil {
		fullTokenJob, err = b.buildTokenJob(b.acceptsToken)
	}
	var tokenJobs []tokenJob
	if err == nil {
		tokenJobs = append(tokenJobs, fullTokenJob)
	}
	partialTokenJob, err := b.buildTokenJob(func(name string) bool { return !params.IsInert(b.values[name]) })
	if err != nil {
		partialTokenJob = tokenJob{texts: jobStrings{}} // a validation rule of a variable may reject the token
	} else {
		tokenJobs = append(tokenJobs, partialTokenJob)
	}
	quoter := newFieldQuoter(collectStrings(job))
	for name, value := range b.values {
		quoter.addCarrier(params.FormatVariableName(name), params.Segment{Name: name, Text: value})
	}
	for path, text := range quoter.texts {
		segments, err := locateValues(path, text, tokenJobs)
		if err != nil {
			segments, err = quoter.splitComputedText(path, partialTokenJob.texts)
		}
		if err != nil {
			return err
		}
		quoter.addField(path, segments)
	}
	if err := quoter.rewriteJob(job); err != nil {
		return err
	}
	for name, value := range b.values {
		setTaskEnv(job, params.FormatVariableName(name), escapeDollarSigns(value))
	}
	job.SetMeta(dollarMetaKey, "$")
	return nil
}

var errComputedText = errors.New("an HCL function computes the text from a parameter")

// locateValues returns the segments of text, the string at path, or errComputedText if the values do not occur in it unchanged.
func locateValues(path, text string, tokenJobs []tokenJob) ([]params.Segment, error) {
	for _, candidate := range tokenJobs {
		if segments := candidate.splitText(path); params.Join(segments) == text {
			return segments, nil
		}
	}
	return nil, errComputedText
}

func setTaskEnv(job *api.Job, name, value string) {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Env == nil {
				task.Env = map[string]string{}
			}
			task.Env[name] = value
		}
	}
}

// buildDispatch makes job, a parameterized job that was built with the values, read each value from the meta of its dispatch instead.
func (b runJobBuilder) buildDispatch(job *api.Job, givenValues map[string]string) (RunJob, error) {
	fullTokenJob, err := b.buildTokenJob(selectEveryValue)
	if err != nil {
		return RunJob{}, fmt.Errorf("all dispatches share a parameterized job, so only its strings can contain parameters: %w", err)
	}
	quoter := newFieldQuoter(collectStrings(job))
	runJob, err := assignDispatchValues(job, givenValues)
	if err != nil {
		return RunJob{}, err
	}
	config := job.ParameterizedJob
	for _, name := range slices.Concat(config.MetaRequired, config.MetaOptional) {
		quoter.addMetaCarriers(name, params.Segment{Name: name, Text: b.values[name], IsShared: true})
	}
	for path, text := range quoter.texts {
		segments, err := locateValues(path, text, []tokenJob{fullTokenJob})
		if err != nil {
			return RunJob{}, fmt.Errorf("%s: %w, but all dispatches share a parameterized job", formatFieldPath(path), err)
		}
		for i, segment := range segments {
			if _, isMeta := quoter.carriers[metaVariablePrefix+segment.Name]; segment.IsValue() && !isMeta {
				return RunJob{}, fmt.Errorf("%s: parameter `%s` is not a meta key of the dispatch; read the payload with `dispatch_payload`", formatFieldPath(path), segment.Name)
			}
			segments[i].Variable = metaVariablePrefix + segment.Name
			segments[i].IsShared = true
		}
		quoter.addField(path, segments)
	}
	return runJob, quoter.rewriteJob(job)
}

// assignDispatchValues divides values into the payload and the meta, whose keys it permits in parent.
func assignDispatchValues(parent *api.Job, values map[string]string) (RunJob, error) {
	runJob := RunJob{Job: parent, DispatchMeta: map[string]string{}}
	config := parent.ParameterizedJob
	for _, name := range slices.Sorted(maps.Keys(values)) {
		isMetaKey := slices.Contains(config.MetaRequired, name) || slices.Contains(config.MetaOptional, name)
		if name == PayloadParam && !isMetaKey && config.Payload != payloadForbidden {
			runJob.DispatchPayload = []byte(values[name])
			continue
		}
		if reference := metaInterpolationPattern.FindString(values[name]); reference != "" {
			return RunJob{}, fmt.Errorf("parameter `%s` contains %s, which Nomad would replace in the meta of a dispatch", name, reference)
		}
		if !isMetaKey {
			config.MetaOptional = append(config.MetaOptional, name)
		}
		runJob.DispatchMeta[name] = values[name]
	}
	return runJob, nil
}

func formatFieldPath(path string) string { return "field " + strings.TrimPrefix(path, ".") }
