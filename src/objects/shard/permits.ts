export interface PermitPorts {
  hasPin(pin: string): boolean;
  /** Asks the version's Deployment object. */
  ask(pin: string, deliberate: boolean): Promise<boolean>;
}

/** A shard's half of the drainage protocol. It lives in memory: a shard that restarts holds no permit, which is safe. */
export class Permits {
  readonly #ports: PermitPorts;
  readonly #held = new Set<string>();
  readonly #asking = new Map<string, Promise<boolean>>();

  constructor(ports: PermitPorts) {
    this.#ports = ports;
  }

  /** Must be asked in the same turn as the pin is written. */
  mayPin(pin: string): boolean {
    return this.#held.has(pin) || this.#ports.hasPin(pin);
  }

  /** One request at a time for each version. False means that it was refused. */
  async request(pin: string, deliberate: boolean): Promise<boolean> {
    for (let other = this.#asking.get(pin); other; other = this.#asking.get(pin)) {
      if (await other) return true;
    }
    const asking = this.#ask(pin, deliberate);
    this.#asking.set(pin, asking);
    return asking;
  }

  async #ask(pin: string, deliberate: boolean): Promise<boolean> {
    try {
      const granted = await this.#ports.ask(pin, deliberate);
      if (granted) this.#held.add(pin);
      return granted;
    } finally {
      this.#asking.delete(pin);
    }
  }

  /** A request for a permit that is not answered yet counts as busy, since its "yes" may be on its way. */
  isBusy(pin: string): boolean {
    return this.#asking.has(pin) || this.#ports.hasPin(pin);
  }

  /** Drops the permit unless the version is busy. After true, this shard pins nothing there until it asks again. */
  clear(pin: string): boolean {
    if (this.isBusy(pin)) return false;
    this.#held.delete(pin);
    return true;
  }
}
