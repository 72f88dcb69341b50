// Usage: npm install && node recommend.js ../../protos localhost:50051
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const [protos, address] = process.argv.slice(2);
const files = ["catalog", "event", "recommendation"].map((name) => `thawline/v1/${name}.proto`);
const { v1 } = grpc.loadPackageDefinition(loader.loadSync(files, { includeDirs: [protos] })).thawline;

function method(Service, name) {
  const client = new Service(address, grpc.credentials.createInsecure());
  return (request) => promisify(client[name]).call(client, request, { deadline: Date.now() + 10_000 });
}
const recommend = method(v1.RecommendationService, "Recommend");
const recordEvents = method(v1.EventService, "RecordEvents");
const upsertItems = method(v1.CatalogService, "UpsertItems");

// proto-loader converts neither: it sends a Date as zero, and a plain object as an empty Struct.
function timestamp(date) {
  const seconds = Math.floor(date / 1000);
  return { seconds, nanos: (date - seconds * 1000) * 1e6 };
}
function struct(object) {
  return { fields: Object.fromEntries(Object.entries(object).map(([key, each]) => [key, value(each)])) };
}
function value(plain) {
  if (plain === null) return { nullValue: 0 };
  if (plain instanceof Date) return { stringValue: plain.toISOString() };
  if (Array.isArray(plain)) return { listValue: { values: plain.map(value) } };
  return { [{ string: "stringValue", number: "numberValue", boolean: "boolValue" }[typeof plain]]: plain };
}

const lamp = {
  itemId: "node-lamp",
  title: "Desk lamp",
  attributes: struct({ price: 19.5, in_stock: false, brand: "Acme", tags: ["desk", "led"] }),
  publishTime: timestamp(new Date("2025-03-01T12:00:00.250Z")),
  expireTime: timestamp(new Date(Date.now() + 7 * 86_400_000)),
};
await upsertItems({ items: [lamp] });

const { items, requestId } = await recommend({ userId: "node-reader", count: 5 });
console.log(items.map((item) => item.itemId).join(" "));

const click = {
  eventId: randomUUID(),
  userId: "node-reader",
  itemId: items[0].itemId,
  eventTime: timestamp(new Date()),
  requestId,
};
const { accepted = 0, rejected = [] } = await recordEvents({ events: [click] });
for (const { reason } of rejected) console.error(reason);
console.log(`${accepted} event stored`);
