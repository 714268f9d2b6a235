// Drives KafkaJS, as tests/kafka/clients.py describes.
"use strict";

const { randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

// Its defaults of 1 s to connect and 10 s to log in are too short for a busy machine.
const PATIENCE = 60_000;
// What docs/kafka.md tells its users to set.
const THROUGH_OUTAGES = { retries: Infinity, maxRetryTime: 1000 };

const text = (data) => data?.toString() ?? null;

function toMessage({ key, value, headers, time, partition }) {
  const byName = {};
  for (const [name, each] of headers) (byName[name] ??= []).push(each);
  return { key, value, headers: byName, timestamp: time ?? undefined, partition };
}

function toRecord(partition, { key, value, headers, timestamp, offset }) {
  const pairs = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((each) => [name, text(each)]),
  );
  return [text(value), text(key), pairs, Number(timestamp), partition, Number(offset)];
}

class Driver {
  #settings;
  #kafka;
  #producer;
  #consumer;
  #sent = Promise.resolve([]);
  #seen = { records: [], assigned: [], revoked: [] };
  #crash;

  configure({ settings }) {
    const { servers, authority, identity, token, outages } = settings;
    const own = identity && readFileSync(identity);
    this.#settings = settings;
    this.#kafka = new Kafka({
      brokers: servers.split(","),
      ssl: authority && { ca: readFileSync(authority), cert: own, key: own },
      sasl: token && { mechanism: "plain", username: "anyone", password: token },
      connectionTimeout: PATIENCE,
      authenticationTimeout: PATIENCE,
      retry: outages && THROUGH_OUTAGES,
      logLevel: logLevel.WARN,
      logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
    });
  }

  async close() {
    await this.#producer?.disconnect();
    const left = this.#consumer?.disconnect();
    // It takes the five seconds of a waiting fetch, which only a group has reason to await.
    if (this.#settings?.group) await left;
  }

  async create({ topic, partitions }) {
    const topics = [{ topic, numPartitions: partitions }];
    if (!(await this.#asAdmin((admin) => admin.createTopics({ topics })))) {
      throw new Error("the topic already exists");
    }
  }

  async offset_at({ topic, time }) {
    const [found] = await this.#asAdmin((admin) => admin.fetchTopicOffsetsByTimestamp(topic, time));
    return { offset: Number(found.offset) };
  }

  // Its idempotent producer needs one call to end before the next begins.
  produce({ topic, records }) {
    const compression = this.#settings.codec === "gzip" ? CompressionTypes.GZIP : undefined;
    this.#sent = this.#sent.then(async (offsets) => {
      const producer = await this.#connected();
      const batches = await producer.send({ topic, compression, messages: records.map(toMessage) });
      const next = new Map(batches.map((batch) => [batch.partition, Number(batch.baseOffset)]));
      for (const { partition } of records) {
        offsets.push(next.get(partition));
        next.set(partition, next.get(partition) + 1);
      }
      return offsets;
    });
    this.#sent.catch(() => {}); // flush reports it.
  }

  async flush() {
    const sent = this.#sent;
    this.#sent = Promise.resolve([]);
    return { offsets: await sent };
  }

  async transact() {
    await (await this.#connected()).transaction();
  }

  async subscribe({ topic }) {
    const { group, session, heartbeat, outages } = this.#settings;
    const seen = this.#seen;
    const consumer = this.#kafka.consumer({
      groupId: group ?? randomUUID(), // It cannot read without one.
      sessionTimeout: session,
      heartbeatInterval: heartbeat,
      // Only starting again makes it look for its coordinator, and each retry first idles so long.
      ...(outages && { retry: { retries: 1 }, maxWaitTimeInMs: 500 }),
    });
    this.#consumer = consumer;
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      seen.revoked.push(...seen.assigned);
      seen.assigned = payload.memberAssignment[topic] ?? [];
    });
    consumer.on(consumer.events.CRASH, ({ payload }) => {
      if (!payload.restart) this.#crash = payload.error;
    });
    await consumer.subscribe({ topics: [topic], fromBeginning: true });
    const eachMessage = ({ partition, message }) => seen.records.push(toRecord(partition, message));
    // Joining may have to wait for other members to be polled.
    consumer.run({ eachMessage }).catch((error) => (this.#crash = error));
  }

  async poll() {
    if (this.#seen.records.length === 0) await sleep(100);
    if (this.#crash) throw this.#crash;
    return { ...this.#seen, records: this.#seen.records.splice(0) };
  }

  commit() {} // It commits after each batch.

  async #connected() {
    if (!this.#producer) {
      const { idempotent, transaction } = this.#settings;
      this.#producer = this.#kafka.producer({
        idempotent: idempotent ?? Boolean(transaction),
        transactionalId: transaction,
        createPartitioner: Partitioners.DefaultPartitioner,
      });
      await this.#producer.connect();
    }
    return this.#producer;
  }

  async #asAdmin(use) {
    const admin = this.#kafka.admin();
    await admin.connect();
    return use(admin).finally(() => admin.disconnect());
  }
}

async function main() {
  let driver = new Driver();
  for await (const line of createInterface({ input: process.stdin })) {
    const command = JSON.parse(line);
    try {
      console.log(JSON.stringify({ ok: (await driver[command.op](command)) ?? {} }));
    } catch (error) {
      const message = [error, ...(error.errors ?? [])].join(": ");
      console.log(JSON.stringify({ error: { message } }));
    }
    if (command.op === "close") driver = new Driver();
  }
  process.exit();
}

main();
