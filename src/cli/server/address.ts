import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import { badUsage, CliError, codeOf, ExitCode } from "../errors.ts";

export async function listen(server: Server, host: string, port: number): Promise<AddressInfo> {
  await once(server.listen(port, host), "listening");
  const address = server.address();
  if (address === null || typeof address === "string") throw new Error(`No TCP address for ${host}:${port}.`);
  return address;
}

/** Listens once as a test, since workerd reports a bad address with a stack dump. Returns the host as an IP address. */
export async function checkAddress(host: string, port: number): Promise<string> {
  const probe = createServer((socket) => socket.destroy());
  try {
    const { address } = await listen(probe, host.replace(/^\[(.*)\]$/, "$1"), port);
    await once(probe.close(), "close");
    return address;
  } catch (error) {
    throw addressError(codeOf(error), host, port);
  }
}

export function addressError(code: string | undefined, host: string, port: number): CliError {
  if (code === "EADDRINUSE") {
    return new CliError(
      ExitCode.conflict,
      `Port ${port} on ${host} is already in use. Stop what is listening there, or choose another with --port.`,
    );
  }
  const message =
    code === "EACCES"
      ? `This user may not listen on port ${port}. Choose one above 1023 with --port.`
      : `Cannot listen on "${host}" (${code}). Give --host an address of this machine, such as 127.0.0.1 or 0.0.0.0.`;
  return badUsage(message);
}
