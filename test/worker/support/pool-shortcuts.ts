// Two costs of @cloudflare/vitest-pool-workers 0.15 that fall on every call to an object. Neither changes what a test sees.
import { DurableObject } from "cloudflare:workers";

// The pool wraps its classes' prototype in one more proxy for each object made, so calls get ever slower. One is enough.
const wrappedPrototypes = new WeakSet();
globalThis.Proxy = new Proxy(Proxy, {
  construct(RealProxy, [target, handler]) {
    if (wrappedPrototypes.has(target)) return target;
    const proxy = new RealProxy(target, handler);
    if (Object.getPrototypeOf(target) === DurableObject.prototype) wrappedPrototypes.add(proxy);
    return proxy;
  },
});

// The pool imports the entry again for each call, which is a round trip to Vite in Node.
const { moduleRunner } = globalThis.__vitest_mocker__;
const importAfresh = moduleRunner.import.bind(moduleRunner);
const entry = await import("./entry.ts");
moduleRunner.import = async (path) => (path.endsWith("/support/entry.ts") ? entry : importAfresh(path));
