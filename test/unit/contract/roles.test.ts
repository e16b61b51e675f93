import { expect, test } from "vitest";
import { authorize, ROLES } from "../../../src/core/roles.ts";

function mayAct(principal, role, namespace) {
  try {
    authorize({ name: "ci", ...principal }, role, namespace);
    return true;
  } catch (error) {
    expect(error).toMatchObject({ reason: "PERMISSION_DENIED", message: expect.stringContaining('"ci"') });
    return false;
  }
}

test.each([
  ["reader", ["reader"]],
  ["worker", ["reader", "worker"]],
  ["deployer", ["reader", "worker", "deployer"]],
  ["admin", ["reader", "worker", "deployer", "admin"]],
])("the %s role may act as %j", (role, allowed) => {
  expect(ROLES.filter((needed) => mayAct({ role, namespace: null }, needed, "shop"))).toEqual(allowed);
});

test("a key for one namespace reaches no other, and nothing that belongs to the whole server", () => {
  const reach = (namespace) => ["shop", "shop2", null].map((at) => mayAct({ role: "admin", namespace }, "reader", at));
  expect(reach("shop")).toEqual([true, false, false]);
  expect(reach(null)).toEqual([true, true, true]);
});
