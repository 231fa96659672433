package yamlnode

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
)

func (d *Decoder) decodeScalar(node *Node, target reflect.Value) {
	switch {
	case !node.IsScalar() && target.Type() == reflect.TypeFor[secret.Text]():
		d.Errorf(node.Pos, "expected a single value, found %s; quote a string that starts with [ or {", node.Kind)
	case !node.IsScalar():
		d.Errorf(node.Pos, "expected a single value, found %s", node.Kind)
	case target.Type() == reflect.TypeFor[secret.Text]():
		target.Set(reflect.ValueOf(node.Text))
	case node.Text.IsSecret():
		d.Errorf(node.Pos, "value is displayed unredacted, so it cannot come from ${env:}, ${file:} or a secret store; use ${values.NAME} with --set")
	default:
		if err := setScalar(target, node.Text.Reveal()); err != nil {
			d.Errorf(node.Pos, "%v", err)
		}
	}
}

func setScalar(target reflect.Value, text string) error {
	if unmarshaler, ok := reflect.TypeAssert[encoding.TextUnmarshaler](target.Addr()); ok {
		return unmarshaler.UnmarshalText([]byte(text))
	}
	switch {
	case target.Type() == reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		target.SetInt(int64(duration))
		return err
	case target.Kind() == reflect.Bool:
		boolValue, err := parseBool(text)
		target.SetBool(boolValue)
		return err
	case target.CanInt():
		number, err := strconv.ParseInt(strings.TrimSpace(text), 10, target.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("number is out of range for a %d-bit integer", target.Type().Bits())
		}
		if err != nil {
			return errors.New("expected a whole number")
		}
		target.SetInt(number)
	case target.CanFloat():
		number, err := strconv.ParseFloat(strings.TrimSpace(text), target.Type().Bits())
		if err != nil {
			return errors.New("expected a number")
		}
		target.SetFloat(number)
	default:
		target.SetString(text)
	}
	return nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("expected true or false")
}
