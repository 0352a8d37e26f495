package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/icefs/icefs/internal/maintain"
)

func maintainCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{
		newDoctorCommand(g), newAlterCommand(g), newTagCommand(g), newBranchCommand(g), newRollbackCommand(g),
		newCompactCommand(g), newRewriteManifestsCommand(g), newExpireSnapshotsCommand(g), newRemoveOrphansCommand(g), newPurgeCommand(g),
	}
}

// maintenance is the flags and the steps that all maintenance commands share.
type maintenance struct {
	*globals
	dryRun, json bool
	// deletes is set for a command that only shows its plan unless yes is given.
	deletes, yes bool
}

func (m *maintenance) register(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&m.dryRun, "dry-run", false, "show what would be done, and change nothing")
	cmd.Flags().BoolVar(&m.json, "json", false, "print the report as JSON")
	if m.deletes {
		cmd.Flags().BoolVar(&m.yes, "yes", false, "go ahead and delete files, which cannot be undone")
	}
	return cmd
}

type maintenanceStep = func(ctx context.Context, s *session, table maintain.Table) (report fmt.Stringer, err error)

// run opens SOURCE, runs step on its table and prints the report.
func (m *maintenance) run(cmd *cobra.Command, source string, step maintenanceStep) error {
	s, err := m.open(cmd.Context(), source, oneShot())
	if err != nil {
		return err
	}
	defer s.close()
	table := maintain.Table{DryRun: m.dryRun || m.deletes && !m.yes}
	if table.Handle, err = s.table(); err != nil {
		return err
	}
	if table.Env, err = s.writeEnv(); err != nil {
		return err
	}
	report, err := step(cmd.Context(), s, table)
	if s.progress.clear(); err != nil {
		return err
	}
	if m.json {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), report)
	}
	if table.DryRun && !m.dryRun {
		cmd.PrintErrln("Nothing was changed. Run it again with --yes to go ahead.")
	}
	return err
}

// ownFiles returns what icefs itself keeps, in case that lies in a table's folder.
func (s *session) ownFiles() []string {
	own := append([]string{s.cacheDir, s.stateDir, s.indexDir}, s.source.Files...)
	if path, err := filepath.Abs(s.logFile); err == nil && s.logFile != "" {
		own = append(own, path)
	}
	return own
}

// age is a flag value such as 90m, 12h, 7d or 2w.
type age time.Duration

func (a *age) Set(text string) error {
	const day = 24 * time.Hour
	scale, spelled := time.Duration(1), text
	if number, ok := strings.CutSuffix(text, "d"); ok {
		scale, spelled = 24, number+"h"
	} else if number, ok := strings.CutSuffix(text, "w"); ok {
		scale, spelled = 7*24, number+"h"
	}
	d, err := time.ParseDuration(spelled)
	mixed := scale > 1 && strings.Trim(text[:len(text)-1], "0123456789.") != ""
	if err != nil || mixed || d < 0 || d > 200*365*day/scale {
		return errors.New("want an age such as 90m, 12h, 7d or 2w")
	}
	*a = age(d * scale)
	return nil
}

func (a age) String() string {
	if hours := time.Duration(a).Hours(); a > 0 && time.Duration(a)%(24*time.Hour) == 0 {
		return fmt.Sprintf("%.0fd", hours/24)
	} else if a == 0 {
		return "0"
	}
	return time.Duration(a).String()
}

func (*age) Type() string { return "age" }

// given returns value if the flag was given, and else nil.
func given[T any](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return &value
}
