package runner

import (
	"fmt"

	"github.com/damper-ctl/damper/pkg/params"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/supervisor"
)

// applyProgramParams returns program with values in place of its references, and in its environment.
// Only a shell script needs quoting here: RenderConfig passes every string to the process unchanged.
func applyProgramParams(program supervisor.Program, values map[string]string) (supervisor.Program, error) {
	replaceReferences := func(text secret.Text) secret.Text {
		return secret.Derive(params.Join(params.Split(text.Reveal(), values)), text)
	}
	program.Directory = replaceReferences(secret.Plain(program.Directory)).Reveal()

	env := map[string]secret.Text{}
	for name, text := range program.Env {
		env[name] = replaceReferences(text)
	}
	for name, value := range values {
		env[params.FormatVariableName(name)] = secret.Plain(value)
	}
	program.Env = env

	declaredArgs := program.Args
	program.Args = nil
	var revealedArgs []string
	for _, declaredArg := range declaredArgs {
		arg := replaceReferences(declaredArg)
		program.Args = append(program.Args, arg)
		revealedArgs = append(revealedArgs, arg.Reveal())
	}
	if index := params.FindScriptIndex(revealedArgs); index >= 0 {
		script, err := params.FormatScript(params.Split(declaredArgs[index].Reveal(), values))
		if err != nil {
			return program, fmt.Errorf("command: %s", secret.Redact(err.Error(), declaredArgs[index]))
		}
		program.Args[index] = secret.Derive(script, declaredArgs[index])
	}
	return program, nil
}
