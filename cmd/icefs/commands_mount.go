package main

import "github.com/spf13/cobra"

func mountCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{newMountCommand(g), newUnmountCommand(), newStatusCommand(), newCommitCommand(g)}
}
