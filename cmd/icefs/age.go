package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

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
