package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
)

// A session is a process that stays warm between runs. It answers each line of its input with one of output.
type session struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Scanner
	log      bytes.Buffer
}

// openSession returns once cmd has printed its first line, to say that it is ready.
func openSession(cmd *exec.Cmd) (_ *session, err error) {
	s := &session{cmd: cmd}
	cmd.Stderr = &s.log
	if s.requests, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.replies = bufio.NewScanner(replies)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	_, err = s.reply()
	return s, err
}

func (s *session) ask(request string) (string, error) {
	fmt.Fprintln(s.requests, request) // If it has ended, there is no reply either.
	return s.reply()
}

func (s *session) reply() (string, error) {
	if !s.replies.Scan() {
		s.close()
		return "", fmt.Errorf("%s ended with %v:\n%s", s.cmd.Args[0], s.cmd.ProcessState, &s.log)
	}
	return s.replies.Text(), nil
}

// finish lets the process end by itself, and so stop those that it has started.
func (s *session) finish() {
	s.requests.Close()
	_ = s.cmd.Wait() // Its work has been checked.
}

func (s *session) close() {
	s.requests.Close()       // A child of the process may be reading them.
	_ = s.cmd.Process.Kill() // It fails only if the process has ended.
	_ = s.cmd.Wait()
}

// lazySession returns a function that opens a session on its first call, for the rest of the row.
func (b *bench) lazySession(open func() (*session, error)) func() (*session, error) {
	var s *session
	return func() (_ *session, err error) {
		if s == nil {
			if s, err = open(); err != nil {
				return nil, err
			}
			b.sessions = append(b.sessions, s)
		}
		return s, nil
	}
}

func (b *bench) closeSessions() {
	for _, s := range b.sessions {
		s.close()
	}
	b.sessions = nil
}
