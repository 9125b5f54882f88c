package viewcmd

import "testing"

func TestOnlyASingleLineOfTextLosesItsLineEnd(t *testing.T) {
	for typed, want := range map[string]string{
		"hunter2":           "hunter2",
		" hunter2 \n":       " hunter2 ",
		"\uFEFFhunter2\r\n": "hunter2",
		"first\nsecond\n":   "first\nsecond\n",
		"\x9b\x01key\n":     "\x9b\x01key\n",
	} {
		if got, err := cleanSecret([]byte(typed)); err != nil || string(got) != want {
			t.Errorf("%q became %q, with %v", typed, got, err)
		}
	}
	if _, err := cleanSecret([]byte("\xff\xfep\x00w\x00\r\x00\n\x00")); err == nil {
		t.Error("text in UTF-16 was taken")
	}
}
