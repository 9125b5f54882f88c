package queries

import (
	"os"
	"path/filepath"
	"testing"
)

func files(t *testing.T, contents ...string) (paths []string) {
	for _, text := range contents {
		path := filepath.Join(t.TempDir(), "part")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	return paths
}

func TestWrongAnswersAreCaught(t *testing.T) {
	const header, a, b = "key,sum,mean\n", "a,90000000000.000001,0.5\n", "b,2.50,1\n"
	q := Query{Ordered: true, Tolerances: map[string]float64{"mean": 0.01}}
	answer, err := q.ReadAnswer(files(t, header+a+b)[0])
	if err != nil {
		t.Fatal(err)
	}
	if err := answer.Check(files(t, header+a, "", header+"b,2.5,1.001\n")); err != nil {
		t.Error(err)
	}
	for name, wrong := range map[string][]string{
		"no parts":           nil,
		"parts out of order": {header + b, header + a},
		"a row lost":         {header + a},
		"a row twice":        {header + a + b + b},
		"another column":     {"key,total,mean\n" + a + b},
		"another key":        {header + a + "c,2.50,1\n"},
		"a sum's last digit": {header + "a,90000000000.000002,0.5\n" + b},
		"a mean too far off": {header + a + "b,2.50,1.02\n"},
		"a mean that is NaN": {header + a + "b,2.50,NaN\n"},
	} {
		if answer.Check(files(t, wrong...)) == nil {
			t.Errorf("%s passed", name)
		}
	}
	if _, err := q.ReadAnswer(files(t, header)[0]); err == nil {
		t.Error("an answer without rows was taken")
	}
}
