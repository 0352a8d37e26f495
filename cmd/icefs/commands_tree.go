package main

import "github.com/spf13/cobra"

func treeCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{newLogCommand(g)}
}
