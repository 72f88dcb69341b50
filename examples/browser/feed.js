// For your page. Build it with: npm install && npm run build
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { EventService } from "./dist/gen/thawline/v1/event_pb.js";
import { RecommendationService } from "./dist/gen/thawline/v1/recommendation_pb.js";

// `getToken` gives a token from your backend, and fetches another before that one expires.
export function connect(baseUrl, getToken) {
  const authorize = (next) => async (request) => {
    request.header.set("Authorization", `Bearer ${await getToken()}`);
    return next(request);
  };
  const transport = createConnectTransport({ baseUrl, interceptors: [authorize], defaultTimeoutMs: 10_000 });
  return { lists: createClient(RecommendationService, transport), events: createClient(EventService, transport) };
}

export async function showFeed(element, thawline) {
  const { items, requestId } = await thawline.lists.recommend({ count: 5, fields: ["title"] });
  const buttons = items.map(({ itemId, fields }) => {
    const button = document.createElement("button");
    button.textContent = fields?.title ?? itemId;
    button.onclick = () => thawline.events.recordEvents({ events: [{ itemId, requestId }] });
    return button;
  });
  element.replaceChildren(...buttons);
}
