// Package advice puts the host's messages in the terms of a job's language. They are written for Go, and many name an
// option or a type that would help.
package advice

import (
	"regexp"
	"strings"
)

// A phrase is a pattern of Go's, with what takes its place in Python and in Rust.
type phrase struct{ golang, python, rust string }

const (
	tag          = "`\\w+:\"[^`]*\"`"
	pythonLack   = "give its field a default"
	rustLack     = "read the input with may_lack(column)"
	pythonRename = `annotate the field with Column("another name"), or give it a default`
	rustRename   = `give the field #[serde(rename = "another name")], or ` + rustLack
)

var phrases = []phrase{
	{`to read that as zero, tag its field ` + tag + `, or make it a pointer to read nil`,
		pythonLack + ", or a type that may be None", "make its field an Option"},
	{`tag (each|the) field with ` + tag + `,? or (all )?(with )?` + tag + `( to read it as null)?`, pythonRename, rustRename},
	{`declare it as the pointer \S+?(, or tag it ` + tag + ` to read null as zero|$)`, "let its type be None too", "make it an Option"},
	{`make its field a pointer(, which is then nil|, or tag it as optional to read that as zero)`,
		"let its field be None", "make its field an Option"},
	{`make the elements pointers, or tag the field as optional to read zero`, "let the elements be None", "make the elements Options"},
	{`(declare its field as )u?int\d+`, "${1}int", "${1}i64"},
	{`(declare its field as )float\d+`, "${1}float", "${1}f64"},
	{`(declare its field as )string`, "${1}str", "${1}String"},
	{`(declare its field as )\[\]byte`, "${1}bytes", "${1}BString"},
	{`(declare its field as )\[\]\S+`, "${1}a list", "${1}a Vec"},
	{`(declare its field as )map\S+`, "${1}a dict", "${1}a map"},
	{`\btime\.Time\b`, "datetime", "Time"},
	{`\bmr\.Date\b`, "date", "Date"},
	{`\bmr\.Decimal\b`, "Decimal", "Decimal"},
	{`mr\.WriteTSV\(results, job\.Output\(\)\)`, "results.write_tsv(job.output())", "results.write_tsv(job.output())"},
	{`job\.Round\(\)`, "job.round", "job.round()"},
	{`\bmr\.Loop\b`, "repeat", "repeat"},
	{`\bWith(DayFirst|DecimalComma|Quotes|RepeatedHeaders|BackslashEscapes|ZeroBytes)\(\)`, "with options(«$1»=True)", "with_«$1»()"},
	{`\bWithout(Header|Quotes)\(\)`, "with options(«$1»=False)", "without_«$1»()"},
	{`\bWithMonthFirst\(\)`, "with options(day_first=False)", "with_month_first()"},
	{`\bWithDecimalPoint\(\)`, "with options(decimal_comma=False)", "with_decimal_point()"},
	{`\bWithOneHeader\(\)`, "with options(repeated_headers=False)", "with_one_header()"},
	{`\bWithZone\(("\w+"), offset\)`, "with options(zones={$1: offset})", "with_zone($1, offset)"},
	{`\bWith(Separator|YearsFrom|TimeUnit|TimeLayout)\((\w+)\)`, "with options(«$1»=$2)", "with_«$1»($2)"},
	{`such as time\.Second or time\.Millisecond`, "such as timedelta(seconds=1)", "such as Duration::from_secs(1)"},
	{`\bVerbatim\(\)`, "with options(verbatim=True)", "verbatim()"},
	{`\bmr\.((Read|Write)(CSV|JSONLines|Lines|Parquet)|Count|Join)\b`, "«$1»", "«$1»"},
}

// In returns a message for a job in a language. One that is neither "python" nor "rust" leaves it as it is.
func In(language, message string) string {
	if language != "python" && language != "rust" {
		return message
	}
	for _, p := range phrases {
		message = regexp.MustCompile("(?m)"+p.golang).
			ReplaceAllString(message, map[string]string{"python": p.python, "rust": p.rust}[language])
	}
	// The marks are around names that both languages spell in snake case.
	wordStart := regexp.MustCompile(`([a-z])([A-Z])`)
	return regexp.MustCompile(`«[A-Z]\w+»`).ReplaceAllStringFunc(message, func(name string) string {
		return strings.ToLower(wordStart.ReplaceAllString(strings.ReplaceAll(strings.Trim(name, "«»"), "JSON", "Json"), "${1}_$2"))
	})
}
