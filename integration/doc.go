// Package integration drives the built icefs binary as a user would: real
// mounts, ordinary tools, an in-process S3, and DuckDB and iceberg-go as
// independent readers. It is a module of its own so that cgo and the peers'
// dependencies stay out of the product.
//
// A test that cannot mount fails. Set ICEFS_BINARY to test a binary that is
// already built, and ICEFS_LONG=1 for more rounds of the random tests.
package integration
