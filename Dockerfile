FROM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build

# The bundle needs no node_modules.
FROM node:24-slim
WORKDIR /opt/kubectl-capk
COPY --from=build /src/package.json /src/oclif.manifest.json /src/LICENSE ./
COPY --from=build /src/bin bin
COPY --from=build /src/dist dist
USER 65532:65532
ENTRYPOINT ["node", "/opt/kubectl-capk/bin/run.js"]
CMD ["--help"]
