const DECIMAL = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E']

/** A Kubernetes quantity, such as `250m` or `2Gi`. What is none gives NaN. */
export function parseQuantity(quantity: string | number | undefined): number {
  const [, amount, prefix = '', binary] =
    /^([\d.]+(?:[eE][-+]?\d+)?)([numkKMGTPE]?)(i?)$/.exec(String(quantity)) ?? []
  const power = DECIMAL.indexOf(prefix === 'K' ? 'k' : prefix) - DECIMAL.indexOf('')
  return Number(amount) * (binary ? 1024 : 1000) ** power
}
