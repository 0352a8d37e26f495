package main

import "github.com/spf13/cobra"

func maintainCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{}
}
