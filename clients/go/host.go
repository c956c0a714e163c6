package blockhost

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// HostConfig says how [StartHost] runs "blockhost serve".
type HostConfig struct {
	// Command is the program, without "serve". The default is "blockhost", found on PATH.
	Command []string
	// Args are paths and flags for "serve". Without --listen, a free loopback port is used.
	Args []string
	// Env holds "NAME=value" entries to add to this process's variables.
	Env []string
	// Stderr receives the host's log. The default is [os.Stderr].
	Stderr io.Writer
	// StopTimeout is how long [Host.Stop] lets the host drain. The default is a minute.
	StopTimeout time.Duration
}

// A Host is a child process that is ready for calls. It exits with this process, however
// this process ends.
type Host struct {
	Address   string // The first of Addresses, for [Connect].
	Addresses []string
	PID       int

	process     *exec.Cmd
	stdin       io.Closer
	stopTimeout time.Duration
	exited      chan struct{}
	exitErr     error
}

// StartHost starts a host and waits for its ready line. The context bounds only that wait.
func StartHost(ctx context.Context, config HostConfig) (*Host, error) {
	host, stdout, err := spawn(config)
	if err != nil {
		return nil, fmt.Errorf("blockhost: start the host: %w", err)
	}
	defer stdout.Close()
	defer context.AfterFunc(ctx, func() { stdout.Close() })()

	line, readErr := bufio.NewReader(stdout).ReadBytes('\n')
	var ready struct {
		Ready  bool
		Listen []string
	}
	if json.Unmarshal(line, &ready) == nil && ready.Ready && len(ready.Listen) > 0 {
		host.Address, host.Addresses = ready.Listen[0], ready.Listen
		return host, nil
	}
	_ = host.stop(2 * time.Second) // The errors below report how it ended.
	switch {
	case readErr == nil:
		return nil, fmt.Errorf("blockhost: expected the host's ready line, but it printed %.200q", line)
	case readErr == io.EOF:
		return nil, fmt.Errorf("blockhost: the host ended before it was ready (%v); it wrote the cause to standard error",
			host.process.ProcessState)
	}
	return nil, fmt.Errorf("blockhost: wait for the host: %w", cmp.Or(ctx.Err(), readErr))
}

func spawn(config HostConfig) (*Host, *os.File, error) {
	words := commandLine(config)
	process := exec.Command(words[0], words[1:]...)
	process.Env = append(os.Environ(), config.Env...)
	process.Stderr = config.Stderr
	if config.Stderr == nil {
		process.Stderr = os.Stderr
	}
	// A process that a block left behind may hold standard error open.
	process.WaitDelay = time.Second
	// The kernel closes this pipe when this process dies, and the host then exits.
	stdin, err := process.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	// We avoid StdoutPipe, because Wait closes it while the last line may still be unread.
	stdout, childEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer childEnd.Close()
	process.Stdout = childEnd
	if err := process.Start(); err != nil {
		stdout.Close()
		return nil, nil, err
	}
	host := &Host{
		PID:         process.Process.Pid,
		process:     process,
		stdin:       stdin,
		stopTimeout: cmp.Or(config.StopTimeout, time.Minute),
		exited:      make(chan struct{}),
	}
	go func() {
		host.exitErr = process.Wait()
		close(host.exited)
	}()
	return host, stdout, nil
}

func commandLine(config HostConfig) []string {
	words := slices.Clone(config.Command)
	if len(words) == 0 {
		words = []string{"blockhost"}
	}
	words = append(words, "serve", "--exit-with-stdin")
	isListen := func(arg string) bool { return arg == "--listen" || strings.HasPrefix(arg, "--listen=") }
	if !slices.ContainsFunc(config.Args, isListen) {
		words = append(words, "--listen", "127.0.0.1:0")
	}
	return append(words, config.Args...)
}

// Stop lets the host drain, kills it after StopTimeout, and returns when it has exited.
// The error is nil if the host exited cleanly. A second call is harmless.
func (h *Host) Stop() error {
	return h.stop(h.stopTimeout)
}

func (h *Host) stop(timeout time.Duration) error {
	h.stdin.Close()
	select {
	case <-h.exited:
	case <-time.After(timeout):
		_ = h.process.Process.Kill() // It fails only if the host has just exited.
		<-h.exited
	}
	if !h.process.ProcessState.Success() {
		return fmt.Errorf("blockhost: the host ended badly: %w", h.exitErr)
	}
	return nil
}
