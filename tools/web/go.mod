// This keeps the Go files among the linters' node_modules out of Bobbin's module.
module github.com/bobbin-run/bobbin/tools/web

go 1.26.0
