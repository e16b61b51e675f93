import { expect, onTestFinished } from "vitest";

/**
 * For a test that makes storage fail on purpose: the server must log `cause` before the test ends.
 * Those lines stay out of the output, and any other error still shows.
 */
export function expectLogged(cause) {
  const { error } = console;
  let times = 0;
  console.error = (text, ...rest) => (String(text).includes(cause) ? times++ : error(text, ...rest));
  onTestFinished(() => {
    console.error = error;
    expect(times, `how often the server logged "${cause}"`).toBeGreaterThan(0);
  });
}
