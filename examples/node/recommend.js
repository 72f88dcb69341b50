// Usage: npm install && node recommend.js ../../protos localhost:50051
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const [protos, address] = process.argv.slice(2);
const files = ["thawline/v1/recommendation.proto", "thawline/v1/event.proto"];
const { v1 } = grpc.loadPackageDefinition(loader.loadSync(files, { includeDirs: [protos] })).thawline;

function method(Service, name) {
  const client = new Service(address, grpc.credentials.createInsecure());
  return (request) => promisify(client[name]).call(client, request, { deadline: Date.now() + 10_000 });
}
const recommend = method(v1.RecommendationService, "Recommend");
const recordEvents = method(v1.EventService, "RecordEvents");

const { items, requestId } = await recommend({ userId: "node-reader", count: 5 });
console.log(items.map((item) => item.itemId).join(" "));

const click = { eventId: randomUUID(), userId: "node-reader", itemId: items[0].itemId, requestId };
const { accepted } = await recordEvents({ events: [click] });
console.log(`${accepted} event stored`);
