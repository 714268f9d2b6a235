package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

type settings struct {
	Servers, Codec, Transaction string
	Authority, Identity, Token  string
	Group, Rebalance, Instance  string
	Session, Heartbeat          time.Duration // In milliseconds.
}

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// connect makes a client with no group.
func (s settings) connect(more ...kgo.Opt) (*kgo.Client, error) {
	options := append(more, kgo.SeedBrokers(strings.Split(s.Servers, ",")...))
	if s.Authority != "" {
		config, err := s.tls()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if s.Token != "" {
		options = append(options, kgo.SASL(plain.Auth{User: "anyone", Pass: s.Token}.AsMechanism()))
	}
	return kgo.NewClient(options...)
}

func (s settings) tls() (*tls.Config, error) {
	authority, err := os.ReadFile(s.Authority)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if s.Identity != "" {
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], err = tls.LoadX509KeyPair(s.Identity, s.Identity)
	}
	return config, err
}

func (s settings) producerOptions() []kgo.Opt {
	options := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.AllowAutoTopicCreation()}
	if s.Codec != "" {
		options = append(options, kgo.ProducerBatchCompression(codecs[s.Codec]))
	}
	if s.Transaction != "" {
		options = append(options, kgo.TransactionalID(s.Transaction))
	}
	return options
}

func (s settings) groupOptions() []kgo.Opt {
	options := []kgo.Opt{kgo.ConsumerGroup(s.Group)}
	if s.Rebalance == "eager" {
		options = append(options, kgo.Balancers(kgo.RangeBalancer()))
	}
	if s.Instance != "" {
		options = append(options, kgo.InstanceID(s.Instance))
	}
	if s.Session != 0 {
		options = append(options, kgo.SessionTimeout(s.Session*time.Millisecond))
	}
	if s.Heartbeat != 0 {
		options = append(options, kgo.HeartbeatInterval(s.Heartbeat*time.Millisecond))
	}
	return options
}
