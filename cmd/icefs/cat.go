package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/icefs/icefs/resolver"
)

func newCatCommand(g *globals) *cobra.Command {
	var flags treeFlags
	cmd := &cobra.Command{
		Use:   "cat SOURCE PATH",
		Short: "Print a file of the tree, with no mount",
		Long: `Print a file of the tree that mount would show. Text starts at once, however
large the table. If reading fails part of the way, the exit status is 1.`,
		Example: `  icefs cat ./orders current/head.csv
  icefs cat ./orders current/where/customer_id.eq.42/columns/id,amount/data.jsonl`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.visit(cmd.Context(), args[0], args[1], flags, func(node resolver.Node) error {
				file, ok := node.(resolver.File)
				if !ok {
					return fmt.Errorf("%s is a directory; icefs ls lists it", args[1])
				}
				return file.WriteTo(cmd.Context(), cmd.OutOrStdout())
			})
		},
	}
	flags.register(cmd.Flags())
	return cmd
}
