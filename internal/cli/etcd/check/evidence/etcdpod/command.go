package etcdpod

import (
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxValue keeps variables that are built from one another from filling memory. A longer one counts as unknown.
const maxValue = 8 << 10

// scriptFlag is a shell's -c, alone or with other letters.
var scriptFlag = regexp.MustCompile(`^-[aeilux]*c[aeilux]*$`)

// readCommand collects etcd's flags from the container's command, or from the script in it.
func (e *Etcd) readCommand() {
	var words []string
	inScript := false
	for _, word := range slices.Concat(e.Container.Command, e.Container.Args) {
		if inScript && !strings.HasPrefix(word, "-") {
			words, inScript = e.readScript(e.expand(word)), false
		} else {
			words, inScript = append(words, e.expand(word)), inScript || scriptFlag.MatchString(word)
		}
	}
	e.flags = map[string]string{}
	for i := 0; i < len(words); i++ {
		name, value, hasValue := strings.Cut(words[i], "=")
		switch flag, isFlag := strings.CutPrefix(name, "-"); {
		case !known(name):
			e.hidden = true
		case !isFlag && hasValue: // an argument of env
			e.env[name] = value
		case !isFlag:
		case hasValue:
			e.flags[strings.TrimPrefix(flag, "-")] = value
		case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			i++
			e.hidden = e.hidden || strings.HasPrefix(words[i], "$") // it may be a value, or more flags
			e.flags[strings.TrimPrefix(flag, "-")] = words[i]
		default:
			e.flags[strings.TrimPrefix(flag, "-")] = "true"
		}
	}
}

// readScript returns the words of the last command that starts etcd, and adds what the script exports to e.env.
// It runs nothing. What only a run could tell, such as a command's output, becomes a value with a dollar sign.
func (e *Etcd) readScript(script string) (command []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		e.hidden = true
		return nil
	}
	variables := map[string]string{"IFS": " \t\n"}
	lookup := func(name string) string {
		if value, ok := variables[name]; ok && len(value) < maxValue {
			return value
		}
		return "$" + name
	}
	maps.Copy(variables, e.env)
	config := &expand.Config{
		Env:       expand.FuncEnviron(lookup),
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "$?", nil },
		CmdSubst: func(w io.Writer, c *syntax.CmdSubst) error {
			output := "$?"
			if strings.Trim(script[c.Pos().Offset():c.End().Offset()], "$()` ") == "hostname" {
				output = lookup("HOSTNAME")
			}
			_, err := io.WriteString(w, output)
			return err
		},
	}
	assign := func(assigns []*syntax.Assign, export, always bool) {
		for _, a := range assigns {
			if a.Name == nil { // an option of declare
				continue
			}
			name := a.Name.Value
			if value, err := expand.Literal(config, a.Value); !always || err != nil || a.Append || a.Array != nil {
				delete(variables, name)
			} else if !a.Naked {
				variables[name] = value
			}
			if _, exported := e.env[name]; exported || export {
				e.env[name] = lookup(name)
			}
		}
	}
	for _, statement := range file.Stmts {
		for node := range syntax.Preorder(statement) {
			always := node == statement.Cmd // and not in a branch, a loop or a function
			switch node := node.(type) {
			case *syntax.DeclClause:
				assign(node.Args, node.Variant.Value == "export", always)
			case *syntax.CallExpr:
				words, _ := expand.Fields(config, node.Args...) // after an error there are none, and the settings stay unknown
				switch {
				case len(node.Args) == 0:
					assign(node.Assigns, false, always)
				case len(words) == 0 || slices.Contains([]string{"source", ".", "eval"}, words[0]):
					e.hidden = true
				case words[0] == "exec" || words[0] == "env" || path.Base(words[0]) == "etcd":
					command = words
					assign(node.Assigns, true, true)
				}
			}
		}
	}
	return command
}
