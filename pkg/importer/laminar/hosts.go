package laminar

import (
	"cmp"
	"strings"

	"github.com/damper-ctl/damper/pkg/importer/internal/convert"
	"github.com/damper-ctl/damper/pkg/importer/internal/nodes"
	"github.com/damper-ctl/damper/pkg/importer/internal/secretscan"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/yamlnode"
)

func isBalancer(node *yamlnode.Node) bool {
	return getClassName(node) == "BalancerConfiguration" || getClassName(node) == "" && node.Has("hosts")
}

func isHost(node *yamlnode.Node) bool {
	return getClassName(node) == "Host" || getClassName(node) == "" && node.Has("name")
}

func isHostQuery(node *yamlnode.Node) bool {
	return strings.Contains(getClassName(node), "HostQuery") || getClassName(node) == "" && node.Has("balancer")
}

// convertBalancer converts the configuration of airflow-balancer, once for each node.
func (im *importer) convertBalancer(config *yamlnode.Node) {
	if im.converted[config] {
		return
	}
	im.converted[config] = true
	record := im.newModel(config)
	defer record.WarnUnreadFields()
	record.WarnUnsupported("damper's controller manages the pools", "pool_manager")
	record.WarnUnsupported("each host query specifies its own queue", "primary_queue", "secondary_queue", "default_queue")

	defaults := nodes.NewMap(config.Pos)
	nodes.SetField(defaults, "size", record.ReadValue("default_size"))
	nodes.SetField(defaults, "username", cmp.Or(record.ReadNonEmpty("default_username"), nodes.NewString(config.Pos, "airflow")))
	nodes.SetField(defaults, "key_file", record.ReadNonEmpty("default_key_file"))
	nodes.SetField(defaults, "password", im.convertPassword(record.ReadNonEmpty("default_password")))
	nodes.SetField(defaults, "connection", nodes.OmitFalse(record.ReadValue("create_connection")))
	inlinedDefaults := nodes.NewMap(config.Pos) // copied into each host of this balancer
	if im.converter.Output.Has("host_defaults") {
		im.converter.Warnings.Add(config.Pos, "damper has one list of hosts: queries now match the hosts of every balancer, and the first balancer's defaults apply to unset fields")
		inlinedDefaults = defaults
	} else {
		nodes.SetField(im.converter.Output, "host_defaults", defaults)
	}
	if override := record.ReadValue("override_pool_size"); nodes.IsFalse(override) {
		nodes.SetField(inlinedDefaults, "drift", nodes.NewString(override.Pos, "keep"))
	}
	im.forEachModel(record.ReadValue("hosts"), func(host *convert.Record) { im.convertHost(host, inlinedDefaults) })
	im.convertPorts(record.ReadValue("ports"))
}

func (im *importer) convertHost(record *convert.Record, defaults *yamlnode.Node) {
	name := record.ReadRequired("name")
	host := nodes.NewMap(record.Node.Pos)
	if !strings.Contains(nodes.GetText(name), ".") { // airflow-balancer appends .local to an unqualified name
		nodes.SetField(host, "address", nodes.NewString(name.Pos, nodes.GetText(name)+".local"))
	}
	for _, key := range []string{"size", "os", "queues", "tags", "username", "key_file"} {
		nodes.SetField(host, key, record.ReadNonEmpty(key))
	}
	nodes.SetField(host, "password", im.convertPassword(record.ReadNonEmpty("password")))
	poolName := name
	if sourcePool := record.ReadNonEmpty("pool"); sourcePool != nil {
		poolModel := im.newPoolModel(sourcePool)
		poolModel.WarnUnsupported("the host's `size` sets the slots", "slots")
		poolName = poolModel.ReadRequired("pool")
		pool := poolName.Wrap("name")
		nodes.SetField(pool, "description", cmp.Or(poolModel.ReadValue("description"), nodes.NewString(sourcePool.Pos, "")))
		nodes.SetField(pool, "include_deferred", nodes.OmitFalse(poolModel.ReadValue("include_deferred")))
		nodes.SetField(host, "pool", pool)
		poolModel.WarnUnreadFields()
	}
	host = applyDefaults(host, defaults, false)
	im.hostsByName[nodes.GetText(name)] = host
	im.poolNames[nodes.GetText(poolName)] = true
	im.converter.DeclareObject("hosts", nodes.GetText(name), name.Pos, host)
}

// newPoolModel returns a record for a Pool model, or for its short form, the pool name.
func (im *importer) newPoolModel(node *yamlnode.Node) *convert.Record {
	if node.IsScalar() {
		node = node.Wrap("pool")
	}
	return im.newModel(node)
}

// convertPassword converts a literal password, or a Variable model that names the Airflow variable that stores it.
func (im *importer) convertPassword(node *yamlnode.Node) *yamlnode.Node {
	if node == nil {
		return nil
	}
	if node.Kind != yamlnode.Map {
		return secretscan.MarkSecrets("password", node)
	}
	key := nodes.GetText(im.newModel(node).ReadRequired("key"))
	envName := "SSH_PASSWORD_" + secret.FormatEnvName(key)
	password := secret.FromReference("${env:"+envName+"}", im.converter.Options.Getenv(envName))
	if password.IsUnresolved() {
		im.converter.Warnings.Add(node.Pos, "the password now comes from the environment variable %s; set it from the Airflow variable `%s`", envName, key)
	}
	return nodes.ReplaceText(node, password)
}

// ensureHost declares a Host model unless a host of that name is declared, and returns the name.
func (im *importer) ensureHost(node *yamlnode.Node) *yamlnode.Node {
	record := im.newModel(node)
	name := record.ReadRequired("name")
	if im.hostsByName[nodes.GetText(name)] == nil {
		im.convertHost(record, nodes.NewMap(node.Pos))
		record.WarnUnreadFields()
	}
	return name
}

// convertHostQuery converts a Host or a HostQuery. isFanOut is true if the query selects all matching hosts.
func (im *importer) convertHostQuery(node *yamlnode.Node) (query *yamlnode.Node, isFanOut bool) {
	if !isHostQuery(node) {
		return im.ensureHost(node), false
	}
	record := im.newModel(node)
	defer record.WarnUnreadFields()
	if balancer := record.ReadNonEmpty("balancer"); balancer != nil {
		im.convertBalancer(balancer)
	}
	if customFilter := record.ReadNonEmpty("custom"); customFilter != nil {
		// Ignoring the function would run the command on hosts that the function excludes.
		im.converter.Errors.Add(customFilter.Pos, "damper cannot call a `custom` function to select hosts; tag those hosts, and query by `tag`")
	}
	query = nodes.NewMap(node.Pos)
	for _, key := range []string{"name", "queue", "os", "tag"} {
		nodes.SetField(query, key, record.ReadNonEmpty(key))
	}
	if len(query.Fields) == 0 {
		query = nodes.NewString(node.Pos, "*")
	}
	return nodes.ToShortForm(query, "name"), nodes.GetText(record.ReadValue("kind")) == "filter"
}
