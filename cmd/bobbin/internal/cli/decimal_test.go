package cli

import "testing"

func TestIntegerFlagsAreDecimal(t *testing.T) {
	exec, _, err := quietRoot().Find([]string{"exec"})
	if err == nil {
		err = exec.ParseFlags([]string{"-n", "010", "--pids", "09"})
	}
	if err != nil {
		t.Fatal(err)
	}
	if n, pids := exec.Flag("instances").Value.String(), exec.Flag("pids").Value.String(); n != "10" || pids != "9" {
		t.Errorf("-n is %s, and --pids %s", n, pids)
	}
}
