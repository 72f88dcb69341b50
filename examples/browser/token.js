// For your backend. Never send the secret to a browser.
import { SignJWT } from "jose";

const secret = new TextEncoder().encode(process.env.THAWLINE_TOKEN_SECRETS.split(",")[0]);

export function tokenFor(userId) {
  return new SignJWT().setProtectedHeader({ alg: "HS256" }).setSubject(userId).setExpirationTime("15m").sign(secret);
}
