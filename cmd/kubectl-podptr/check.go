package main

import "github.com/podptr/podptr/internal/check"

func init() { subcommands = append(subcommands, check.NewCommand) }
