package main

import "github.com/podptr/podptr/internal/cli/check"

func init() { subcommands = append(subcommands, check.NewCommand) }
