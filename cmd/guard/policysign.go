package main

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/central"
	"guard/supervisor/config"
)

func policyKeygen() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keygen FILE",
		Short:   "Make a key for signing a fleet's policy, and print its public half",
		Example: "  guard policy keygen fleet.key",
		Args:    cobra.ExactArgs(1),
	}
	existing := cmd.Flags().Bool("public", false, "make no key: print the public half of the one in FILE")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		get := central.CreateKey
		if *existing {
			get = central.ReadKey
		}
		key, err := get(args[0])
		if err != nil {
			return err
		}
		out := newPage()
		_ = out.line(central.PublicKey(key))
		return out.finish()
	}
	return cmd
}

func policySign() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sign --key KEY [--output SIGNED] FILE",
		Short:   "Sign a policy for a fleet, as one file that any web server can serve",
		Example: "  guard policy sign --key fleet.key --output /srv/www/policy.yaml fleet.yaml",
		Args:    cobra.ExactArgs(1),
	}
	keyFile := cmd.Flags().String("key", "", "the private key's `FILE`, from guard policy keygen")
	output := cmd.Flags().StringP("output", "o", "", "the `FILE` to replace in one step (default: standard output)")
	var given config.Count
	cmd.Flags().Var(&given, "serial", "the `NUMBER` by which hosts refuse an older policy (default: the time in seconds, and above the output's)")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		key, err := central.ReadKey(*keyFile)
		if err != nil {
			return err
		}
		text, err := os.ReadFile(args[0])
		if err != nil {
			return err
		}
		if info, err := os.Stat(*output); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file; leave --output out to print the policy", *output)
		}
		serial := uint64(given)
		replaced, _ := os.ReadFile(*output)
		switch last := central.Serial(replaced); {
		case last == 0 && len(replaced) > 0 && !bytes.Equal(replaced, text):
			return fmt.Errorf("%s is not a signed policy; remove it, or choose another --output", *output)
		case serial == 0:
			serial = max(uint64(time.Now().Unix()), last+1)
		case serial <= last:
			return fmt.Errorf("%s has serial %d, so hosts would refuse %d; choose a higher one", *output, last, serial)
		}
		signed, err := central.Sign(args[0], text, serial, key)
		if err != nil {
			return err
		}
		if *output == "" {
			_, err = os.Stdout.Write(signed)
			return err
		}
		if err := renameio.WriteFile(*output, signed, 0o644); err != nil {
			return err
		}
		out := newPage()
		_ = out.line(fmt.Sprintf("signed %s with serial %d", audit.Printable(*output), serial))
		return out.finish()
	}
	return cmd
}
