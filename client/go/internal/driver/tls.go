package main

import (
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
)

type tlsFiles struct {
	CAFile     string `json:"ca_file"`
	CertFile   string `json:"cert_file"`
	KeyFile    string `json:"key_file"`
	ServerName string `json:"server_name"`
}

func (f *tlsFiles) config() *tls.Config {
	var own []tls.Certificate
	if f.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(f.CertFile, f.KeyFile)
		if err != nil {
			log.Fatal(err)
		}
		own = append(own, pair)
	}
	authorities, err := os.ReadFile(f.CAFile)
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authorities)
	return &tls.Config{Certificates: own, RootCAs: roots, ServerName: f.ServerName}
}
