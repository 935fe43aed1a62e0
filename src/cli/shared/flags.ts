import {Flags, type Interfaces} from '@oclif/core'
import {parseDuration} from '../../model/duration.js'
import {BadInput} from '../../model/failure.js'
import {type ListenAddress, parseListenAddress} from '../../model/listen-address.js'
import {parseSelector} from '../../model/selector.js'
import {FORMATS, type Output} from '../../print/output.js'
import type {ConnectionRequest} from '../../services/connection.js'

/** A duration in milliseconds. Give a default with `defaultDuration`. */
export const durationFlag = Flags.custom<number, {positive?: boolean}>({
  helpValue: '<duration>',
  parse: async (text, _, {positive}) => {
    const ms = parseDuration(text)
    if (positive && ms < 1) throw new BadInput(`"${text}" is too short.`, 'Give at least 1ms.')
    return ms
  },
})

/** Spread into a `durationFlag`, so that help shows the default as it would be typed. */
export function defaultDuration(text: string): {
  default: () => Promise<number>
  defaultHelp: () => Promise<string>
} {
  return {default: async () => parseDuration(text), defaultHelp: async () => text}
}

export const addressFlag = Flags.custom<ListenAddress | undefined>({
  parse: async (text) => parseListenAddress(text),
  helpValue: '<[host]:port>',
})

const connection = (
  summary: string,
  helpValue = '<value>',
): Record<'summary' | 'helpValue' | 'helpGroup', string> => ({summary, helpValue, helpGroup: 'CONNECTION'})

export const connectionFlags = {
  verbose: Flags.boolean({
    char: 'v',
    summary: 'Log each request on stderr, without credentials',
    helpGroup: 'CONNECTION',
  }),
  namespace: Flags.string({
    char: 'n',
    summary: "The namespace; by default the context's",
    helpValue: '<name>',
  }),
  kubeconfig: Flags.string(connection('The kubeconfig file to use', '<file>')),
  context: Flags.string(connection('The kubeconfig context to use', '<name>')),
  cluster: Flags.string(connection('The kubeconfig cluster to use', '<name>')),
  user: Flags.string(connection('The kubeconfig user to use', '<name>')),
  server: Flags.string({char: 's', ...connection("The API server's address", '<url>')}),
  token: Flags.string(connection('A bearer token for the API server')),
  as: Flags.string(connection('A user to impersonate', '<name>')),
  'as-group': Flags.string({
    multiple: true,
    multipleNonGreedy: true,
    ...connection('A group to impersonate', '<name>'),
  }),
  'as-uid': Flags.string(connection('A UID to impersonate')),
  'certificate-authority': Flags.string(connection("The certificate authority's file", '<file>')),
  'client-certificate': Flags.string(connection("A client certificate's file", '<file>')),
  'client-key': Flags.string(connection("A client key's file", '<file>')),
  'insecure-skip-tls-verify': Flags.boolean({
    summary: "Do not verify the server's certificate",
    helpGroup: 'CONNECTION',
  }),
  'tls-server-name': Flags.string(
    connection("The name to verify the server's certificate against", '<name>'),
  ),
  'request-timeout': durationFlag({
    ...connection(
      'How long one request may take; 0 for no limit. By default 10s, and 35s for a write. Never ends a watch',
      '<duration>',
    ),
  }),
}

export const selectionFlags = {
  'all-namespaces': Flags.boolean({char: 'A', summary: 'Look in every namespace'}),
  selector: Flags.string({
    char: 'l',
    summary: 'Only objects with these labels, such as env=prod',
    helpValue: '<selector>',
    parse: async (text) => {
      parseSelector(text)
      return text
    },
  }),
}

export const outputFlag = {
  output: Flags.option({
    char: 'o',
    options: FORMATS,
    default: 'table' as const,
    summary: 'The format of the result',
  })(),
}

export const routeFlag = {
  route: Flags.option({
    options: ['auto', 'direct', 'tunnel'] as const,
    default: 'auto' as const,
    summary:
      'How VMs and workload API servers are reached; auto tunnels through the infra cluster unless run in a pod',
    helpGroup: 'CONNECTION',
  })(),
}

type ConnectionFlags = Interfaces.InferredFlags<typeof connectionFlags> &
  Partial<Interfaces.InferredFlags<typeof selectionFlags & typeof routeFlag>>

export function connectionRequest(flags: ConnectionFlags, output: Output): ConnectionRequest {
  const {kubeconfig, context, cluster, user, namespace, server, token, as, route} = flags
  return {
    ...{kubeconfig, context, cluster, user, namespace, server, token, as, route},
    asGroups: flags['as-group'],
    asUid: flags['as-uid'],
    certificateAuthority: flags['certificate-authority'],
    clientCertificate: flags['client-certificate'],
    clientKey: flags['client-key'],
    insecureSkipTlsVerify: flags['insecure-skip-tls-verify'],
    tlsServerName: flags['tls-server-name'],
    allNamespaces: flags['all-namespaces'],
    requestTimeoutMs: flags['request-timeout'],
    env: output.streams.env,
    log: flags.verbose ? (line) => output.notice(line, 'dim') : undefined,
    onWarning: (text) => output.warnOnce(text),
  }
}

export const fromFlags = {
  from: Flags.string({
    summary:
      'Read a snapshot, dump, folder or file instead of clusters. ROLE is management, infra or workload',
    helpValue: '<[role=]path>',
    multiple: true,
    multipleNonGreedy: true,
  }),
  at: Flags.string({
    summary: "With --from, the time to judge by (RFC 3339); by default the dump's own",
    helpValue: '<time>',
    dependsOn: ['from'],
  }),
}
