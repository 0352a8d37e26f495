package main

import "github.com/spf13/cobra"

func indexCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{newIndexCommand(g)}
}
