package config

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

var durationType = reflect.TypeFor[time.Duration]()

// maxExact is the bound below which a float64 holds every whole number.
const maxExact = 1 << 53

// respell rewrites a single value so that neither quotation marks nor the spaces in
// them, leading zeros or capitals change what it means. Free text stays as it is.
func respell(node *yaml.Node, into slot) {
	if node.Kind != yaml.ScalarNode {
		return
	}
	text := strings.TrimSpace(node.Value)
	switch zero := reflect.Zero(into.Type); {
	case into.enum:
		node.Value = strings.ToLower(text)
	case into.Type == durationType:
		node.Value = text
		if text == "0" {
			node.SetString("0s")
		}
	case into.Kind() == reflect.Bool:
		setUnquoted(node, strings.ToLower(text))
	case zero.CanFloat():
		setUnquoted(node, withoutLeadingZeros(text))
	case zero.CanInt(), zero.CanUint():
		setUnquoted(node, withoutLeadingZeros(text))
		n, err := strconv.ParseFloat(node.Value, 64)
		if err == nil && n == math.Trunc(n) && math.Abs(n) < maxExact { // as 2.0 and 1e3 are
			node.Value = strconv.FormatInt(int64(n), 10)
		}
	}
}

// setUnquoted leaves the value's type to the library, unless that would make a missing value of it.
func setUnquoted(node *yaml.Node, text string) {
	plain := yaml.Node{Kind: yaml.ScalarNode, Value: text, Line: node.Line, Column: node.Column}
	if plain.ShortTag() != "!!null" {
		*node = plain
	}
}

var leadingZeros = regexp.MustCompile(`^([+-]?)0[0_]*(\d)`)

func withoutLeadingZeros(number string) string { return leadingZeros.ReplaceAllString(number, "$1$2") }
