// Prints an MCAP file's messages as JSON lines, after checking each against its embedded schema.
// One of Foxglove's types is also checked against the schema that Foxglove publishes.
// usage: node read_log.cjs stream|indexed FILE
const { readFileSync } = require("node:fs");
const published = require("@foxglove/schemas/jsonschema");
const { McapIndexedReader, McapStreamReader } = require("@mcap/core");
const Ajv = require("ajv");
const { decompress } = require("fzstd");

const [mode, path] = process.argv.slice(2);
const bytes = new Uint8Array(readFileSync(path));
const decompressHandlers = { zstd: (data) => decompress(data) };
const parse = (data) => JSON.parse(new TextDecoder().decode(data));

function* streamed() {
  const reader = new McapStreamReader({ decompressHandlers, validateCrcs: true });
  reader.append(bytes);
  for (let record; (record = reader.nextRecord()); ) yield record;
}

async function* indexed() {
  const readable = {
    size: async () => BigInt(bytes.length),
    read: async (offset, size) => bytes.slice(Number(offset), Number(offset + size)),
  };
  const reader = await McapIndexedReader.Initialize({ readable, decompressHandlers });
  yield* reader.schemasById.values();
  yield* reader.channelsById.values();
  yield* reader.readAttachments();
  yield* reader.readMessages({ validateCrcs: true });
}

async function main() {
  const [checks, channels] = [new Map(), new Map()];
  for await (const record of { stream: streamed, indexed }[mode]()) {
    if (record.type === "Schema") {
      const [maker, type] = record.name.split(".");
      const allOf = [{ additionalProperties: false, ...parse(record.data) }];
      if (maker === "foxglove") allOf.push(published[type]);
      checks.set(record.id, new Ajv().compile({ allOf }));
    } else if (record.type === "Channel") {
      channels.set(record.id, record);
    } else if (record.type === "Attachment") {
      console.log(JSON.stringify([record.name, Buffer.from(record.data).toString("hex")]));
    } else if (record.type === "Message") {
      const { topic, schemaId } = channels.get(record.channelId);
      const [message, check] = [parse(record.data), checks.get(schemaId)];
      if (!check(message)) throw new Error(JSON.stringify(check.errors));
      console.log(JSON.stringify([topic, message]));
    }
  }
}

main();
