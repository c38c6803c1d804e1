package remedy

import "testing"

func TestEveryMessageHasOneForm(t *testing.T) {
	p := Problem{
		Cause: "the Corefile has drifted:\n  -errors\n  +log",
		Fix:   []Step{Install.Step("copies it again").With("kubectl podptr install").Note("It takes a minute."), Say("Take the edit back.").Or()},
	}
	const rest = "\n    -errors\n    +log\n  Fix: Run install, which copies it again:\n    kubectl podptr install\n  It takes a minute.\n  Or take the edit back."
	if want := "the Corefile has drifted:" + rest; p.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", p, want)
	}
	p.Code = "drift"
	if want := "drift\n  The Corefile has drifted:" + rest; p.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", p, want)
	}
}
