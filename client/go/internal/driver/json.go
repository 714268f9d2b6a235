package main

import (
	"strings"
	"time"

	"firmlog.dev/firmlog"
)

// A request has the fields of every op.
type request struct {
	Op                           string
	Token                        string
	TLS                          *tlsFiles
	Address, Prefix              string
	Log, Producer                string
	Writer, Future, Reader, Load string
	Consumer, Worker             string
	Queue, Name                  string
	Concurrency, Prefetch        int
	Outputs                      []string
	Appends, Cursors             []request
	Cursor                       *string
	Key                          []byte
	Records                      []record
	Sequence, Limit              uint64
	Last                         *uint64
	Holds                        *bool
	Follow, Reverse, Cancel      bool
	Filters                      []filter
	Count, Threads               int
	Window, Size, Batch, Parts   int
	Logger, Level, Message       string
	Fields                       map[string]any
	Settings                     settings
	settings

	TimeoutMs        *int64  `json:"timeout_ms"`
	CancelAfterMs    *int64  `json:"cancel_after_ms"`
	DurationMs       int64   `json:"duration_ms"`
	MaxBufferedBytes int     `json:"max_buffered_bytes"`
	UseWriter        bool    `json:"use_writer"`
	UntilCaughtUp    bool    `json:"until_caught_up"`
	UntilEmpty       bool    `json:"until_empty"`
	OnlyNew          bool    `json:"only_new"`
	AllowStale       bool    `json:"allow_stale"`
	LogID            uint64  `json:"log_id"`
	FenceToken       uint64  `json:"fence_token"`
	BeforeLSN        uint64  `json:"before_lsn"`
	NextLSN          uint64  `json:"next_lsn"`
	FromLSN          uint64  `json:"from_lsn"`
	EndLSN           uint64  `json:"end_lsn"`
	ExpectedToken    *uint64 `json:"expected_token"`
	ExpectedNextLSN  *uint64 `json:"expected_next_lsn"`
	ExpectedKeyLSN   *uint64 `json:"expected_key_lsn"`
	SinceUnixNanos   *int64  `json:"since_unix_nanos"`
	UntilUnixNanos   *int64  `json:"until_unix_nanos"`
}

type record struct {
	firmlog.Record
	WriterTimeUnixNanos *int64 `json:"writer_time_unix_nanos"`
}

type settings struct {
	IndexKeys     bool    `json:"index_keys"`
	MaxAgeSeconds *int64  `json:"max_age_seconds"`
	MaxBytes      *uint64 `json:"max_bytes"`
	WhenFull      string  `json:"when_full"`
	TrimConsumed  *bool   `json:"trim_consumed"`
	IsProtected   *bool   `json:"is_protected"`
	ForgetKeys    *bool   `json:"forget_keys"`
	queueSettings
}

var whenFullNames = map[firmlog.WhenFull]string{firmlog.DropOldest: "drop_oldest", firmlog.Refuse: "refuse"}

func valueOf[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

func (s settings) update() firmlog.SettingsUpdate {
	u := firmlog.SettingsUpdate{MaxBytes: s.MaxBytes, TrimConsumed: s.TrimConsumed, Protected: s.IsProtected, ForgetKeys: s.ForgetKeys}
	if s.MaxAgeSeconds != nil {
		age := time.Duration(*s.MaxAgeSeconds) * time.Second
		u.MaxAge = &age
	}
	for value, name := range whenFullNames {
		if name == s.WhenFull {
			u.WhenFull = value
		}
	}
	return u
}

func (s settings) whole() firmlog.Settings {
	u := s.update()
	return firmlog.Settings{
		IndexKeys: s.IndexKeys, MaxAge: valueOf(u.MaxAge), MaxBytes: valueOf(u.MaxBytes),
		WhenFull: u.WhenFull, TrimConsumed: valueOf(u.TrimConsumed), Protected: valueOf(u.Protected),
		ForgetKeys: valueOf(u.ForgetKeys),
	}
}

func (r *request) batch() firmlog.Batch {
	records := make([]firmlog.Record, len(r.Records))
	for i, given := range r.Records {
		records[i] = given.Record
		if given.WriterTimeUnixNanos != nil {
			records[i].WriterTime = time.Unix(0, *given.WriterTimeUnixNanos)
		}
	}
	return firmlog.Batch{
		Records: records, FenceToken: r.FenceToken,
		ExpectedNextLSN: valueOf(r.ExpectedNextLSN), ExpectedKeyLSN: r.ExpectedKeyLSN,
	}
}

func (r *request) cursorUpdate() firmlog.CursorUpdate {
	return firmlog.CursorUpdate{NextLSN: r.NextLSN, ExpectedNextLSN: r.ExpectedNextLSN, Holds: r.Holds, FenceToken: r.FenceToken}
}

func (r *request) commit() (commit firmlog.Commit) {
	for _, a := range r.Appends {
		commit.Appends = append(commit.Appends, firmlog.CommitAppend{Log: a.Log, LogID: a.LogID, Batch: a.batch()})
	}
	for _, c := range r.Cursors {
		commit.Cursors = append(commit.Cursors,
			firmlog.CommitCursor{Log: c.Log, LogID: c.LogID, Cursor: valueOf(c.Cursor), CursorUpdate: c.cursorUpdate()})
	}
	return commit
}

func (r *request) readOptions() firmlog.ReadOptions {
	options := firmlog.ReadOptions{
		Start: firmlog.FromLSN(r.FromLSN), Limit: r.Limit, Key: r.Key, Follow: r.Follow, AllowStale: r.AllowStale,
		Reverse: r.Reverse, EndLSN: r.EndLSN,
	}
	for _, f := range r.Filters {
		options.Filters = append(options.Filters, f.filter())
	}
	switch {
	case r.SinceUnixNanos != nil:
		options.Start = firmlog.Since(time.Unix(0, *r.SinceUnixNanos))
	case r.Last != nil:
		options.Start = firmlog.Last(*r.Last)
	case r.Cursor != nil:
		options.Start = firmlog.AtCursor(*r.Cursor)
	}
	if r.UntilUnixNanos != nil {
		options.Until = time.Unix(0, *r.UntilUnixNanos)
	}
	return options
}

type object map[string]any

func objects[T any](values []T, convert func(T) object) []object {
	converted := make([]object, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// present keeps empty bytes from being written as null.
func present(bytes []byte) []byte { return append([]byte{}, bytes...) }

func errorObject(e *firmlog.Error) object {
	return object{
		"reason":  e.Reason.String(),
		"outcome": strings.NewReplacer("outcome ", "", " ", "_").Replace(e.Outcome.String()),
		"message": e.Message, "actual": e.Actual, "actual_end": e.ActualEnd, "leader": e.Leader,
	}
}

func resultObject(r firmlog.Result) object {
	return object{
		"first_lsn": r.FirstLSN, "last_lsn": r.LastLSN, "time_unix_nanos": r.Time.UnixNano(),
		"duplicate": r.Duplicate, "log_id": r.LogID,
	}
}

func fenceObject(f firmlog.Fence, err error) (object, error) {
	return object{"fence_token": f.FenceToken, "next_lsn": f.NextLSN}, err
}

func recordObject(r firmlog.Record) object {
	stored := object{
		"body": present(r.Body), "key": present(r.Key), "lsn": r.LSN, "time_unix_nanos": r.Time.UnixNano(),
		"headers": objects(r.Headers, func(h firmlog.Header) object {
			return object{"name": h.Name, "value": present(h.Value)}
		}),
	}
	if !r.WriterTime.IsZero() {
		stored["writer_time_unix_nanos"] = r.WriterTime.UnixNano()
	}
	return stored
}

func cursorObject(c firmlog.Cursor) object {
	return object{"name": c.Name, "next_lsn": c.NextLSN, "holds": c.Holds, "lag": c.Lag}
}

func logObject(l firmlog.LogInfo) object {
	s := l.Settings
	log := object{
		"name": l.Name, "id": l.ID, "first_lsn": l.FirstLSN, "next_lsn": l.NextLSN,
		"stored_bytes": l.StoredBytes, "created_unix_nanos": l.Created.UnixNano(),
		"fence_token": l.FenceToken, "key_count": l.KeyCount, "held_by": l.HeldBy,
		"previous_id": l.PreviousID, "rewound_to_lsn": l.RewoundToLSN,
		"disk_bytes": l.DiskBytes, "tiered_bytes": l.TieredBytes,
		"settings": object{
			"index_keys": s.IndexKeys, "max_age_seconds": s.MaxAge / time.Second, "max_bytes": s.MaxBytes,
			"when_full": whenFullNames[s.WhenFull], "trim_consumed": s.TrimConsumed, "is_protected": s.Protected,
			"forget_keys": s.ForgetKeys,
		},
	}
	if !l.LastAppend.IsZero() {
		log["last_append_unix_nanos"] = l.LastAppend.UnixNano()
	}
	return log
}

func infoObject(i firmlog.ServerInfo) object {
	info := object{
		"version": i.Version, "store_id": i.StoreID, "medium": i.Medium, "survives": i.Survives,
		"journal_bytes": i.JournalBytes, "journal_used_bytes": i.JournalUsedBytes, "log_count": i.LogCount,
		"appended_batches": i.AppendedBatches, "appended_records": i.AppendedRecords,
		"barriers": i.Barriers, "disk_full": i.DiskFull, "format_level": i.FormatLevel,
		"role": i.Role, "group": i.Group, "member": i.Member,
	}
	if refusal, ok := i.Refusal.(*firmlog.Error); ok {
		info["refusal"] = errorObject(refusal)
	}
	return info
}
